/* Elapsed time by thread, state and stack. */
#pragma once

#include "run/collector.h"
#include "wall_time.h"

extern const char *const wall_state_names[WALL_STATE_COUNT];

/* Gives the stacks their values up to `end`. `start` is that of the whole recording. Call it after
 * memory_watch_give_values(). */
void wall_give_values(struct collector *collector, u64 start, u64 end);
