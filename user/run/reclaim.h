/* Recording in periods: what was counted for one is not counted for the next, and what no later one
 * can need is let go of. */
#pragma once

#include "run/collector.h"

/* Before anything is collected. */
void sweep_prepare(struct collector *collector);

/* After a period's profiles have been made, with no drain in between. Returns true if ids of stacks
 * and frames may now mean others. */
bool sweep_end_period(struct collector *collector);
