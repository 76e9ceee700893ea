/* Which files a recording writes, and in what formats. */
#pragma once

#include "cli/options.h"

/* Fills in the options' outputs from those that were named. Logs what is wrong and returns false.
 */
bool destinations_choose(struct options *options);
