#include "kernel/tick_plan.h"

#include "base/alloc.h"
#include "base/clock.h"

#include <stdlib.h>

#define SHORTEST_STRETCH_US 250000
#define STRETCH_SPREAD_US 200000

/* At a lower frequency, a stretch grows so as to hold about one tick. */
#define LOWEST_FULL_FREQUENCY 3

#define FEWEST_TICKS_TO_SPLIT 6
#define NEVER (86400 * NS_PER_SECOND)

static u32 draw_below(struct tick_dice *dice, u32 end)
{
    return (u32)(erand48(dice->state) * end);
}

u64 tick_plan_stretch_ns(struct tick_dice *dice, u32 frequency)
{
    u64 ns = 1000 * (u64)(SHORTEST_STRETCH_US + draw_below(dice, STRETCH_SPREAD_US));

    return ns * LOWEST_FULL_FREQUENCY / MIN(frequency, LOWEST_FULL_FREQUENCY);
}

static double ticks_in(u64 ns, u32 frequency)
{
    return (double)ns * frequency / NS_PER_SECOND;
}

static u32 greatest_common_divisor(u32 left, u32 right)
{
    while (right) {
        u32 rest = left % right;

        left = right;
        right = rest;
    }
    return left;
}

/* How many of a stretch's ticks are the second clock's. */
static u32 draw_split(struct tick_dice *dice, u32 ticks)
{
    if (ticks < FEWEST_TICKS_TO_SPLIT)
        return 0;

    /* A clock's rate ranges over an octave, so no timer's harmonics are met more than others. */
    u32 second = ticks / 3 + draw_below(dice, ticks / 3 + 1);

    /* Clocks whose counts share a divisor tick together, and lock onto the same timers. */
    while (greatest_common_divisor(ticks, second) > 1)
        second--;
    return second;
}

void tick_plan_advance(struct tick_plan *plan, struct tick_dice *dice, u32 frequency, u64 now,
                       u64 end)
{
    u64 length = end - MIN(now, end), elapsed = now - plan->start;

    for (int clock = 0; plan->start && clock < CLOCKS_PER_CPU; clock++) {
        u64 fallen = elapsed / plan->periods[clock];

        plan->owed += ticks_in(elapsed, frequency) / CLOCKS_PER_CPU - (double)fallen;
    }
    /* After a long delay, a stretch that caught up in full would count too much. */
    plan->owed = MAX(MIN(plan->owed, CLOCKS_PER_CPU), -CLOCKS_PER_CPU);
    plan->start = now;

    u32 ticks = (u32)MAX(plan->owed + ticks_in(length, frequency) + 0.5, 0);
    u32 second = draw_split(dice, ticks);

    plan->periods[0] = ticks && length ? length / (ticks - second) : NEVER;
    plan->periods[1] = second && length ? length / second : NEVER;
}
