/* Says where the work was, when a CPU profile has next to none of it. */
#pragma once

#include "cli/results.h"
#include "cli/targets.h"

void advice_print(const struct results *results, const struct targets *targets);
