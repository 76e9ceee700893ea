/* When one CPU's ticks fall.
 *
 * A fixed period locks onto periodic work, and a rate that varies makes some stretches of time
 * count more than others. So a CPU has two clocks. Their rates always add up to the frequency, and
 * how it is split is drawn anew for each short stretch. */
#pragma once

#include "tick_timing.h"

struct tick_dice {
    unsigned short state[3];
};

struct tick_plan {
    double owed; /* the ticks that are due until `start`, less those that have fallen */
    u64 start;
    u64 periods[CLOCKS_PER_CPU];
};

/* Draws the length of a stretch. */
u64 tick_plan_stretch_ns(struct tick_dice *dice, u32 frequency);

/* For clocks that are restarted at `now`. A restart loses the period that has begun, so each gets
 * one that fits a whole number of times until `end`. */
void tick_plan_advance(struct tick_plan *plan, struct tick_dice *dice, u32 frequency, u64 now,
                       u64 end);
