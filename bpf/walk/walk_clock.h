/* Bounds a stack walk by the clock. Most walks run with interrupts off, and a limit on steps says
 * little about time: a step may hit the cache, or take a page fault. */
#pragma once

#include "walk/world.h"

#define STEPS_BETWEEN_CLOCK_READS 8

struct walk_clock {
    u64 read_at;
    u64 switches; /* of the current thread, at that time */
    u64 spent_ns;
    u32 steps;
    u32 is_late;
};

SHARED_INLINE void walk_clock_start(struct walk_clock *clock, u64 now)
{
    *clock = (struct walk_clock){.read_at = now, .switches = current_switches()};
}

int walk_clock_read(struct walk_clock *clock);

/* Call it before each step. Once it returns true, the walk may take that step and no other. */
SHARED_INLINE bool walk_clock_step(struct walk_clock *clock)
{
    if (++clock->steps % STEPS_BETWEEN_CLOCK_READS == 0)
        walk_clock_read(clock);
    return clock->is_late;
}
