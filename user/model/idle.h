/* What nothing uses outlasts this many sweeps, because a use may be on its way in the ring buffer.
 */
#pragma once

#include "types.h"

#define MAX_IDLE_SWEEPS 2

/* Counts one more sweep. Each use sets the count back to 0. */
static inline bool stays_while_idle(u8 *idle_sweeps)
{
    *idle_sweeps = MIN(*idle_sweeps, MAX_IDLE_SWEEPS) + 1;
    return *idle_sweeps <= MAX_IDLE_SWEEPS;
}
