/* Says where the work was, when a CPU profile has next to none of it. */
#pragma once

#include "run/results.h"
#include "run/targets.h"

void advice_print(const struct results *results, const struct targets *targets);
