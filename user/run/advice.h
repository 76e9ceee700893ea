/* Says where the work was, when a CPU profile has next to none of it. */
#pragma once

#include "run/recording.h"

void advice_print(const struct recording *recording);
