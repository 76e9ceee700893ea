/* Tells from a tick's timing whether it stands for CPU time, and how many before it never came.
 *
 * A tick that falls due while a hypervisor has the CPU comes late, when the CPU is back. So late
 * ticks are dropped for as long as there is stolen time that no dropped tick stands for yet. */
#pragma once

#include "types.h"

#define CLOCKS_PER_CPU 2

/* An interrupt on a CPU that runs takes less. */
#define LATE_TICK_NS 50000

/* Stolen time that no tick has met after this many is forgotten. */
#define MOST_STOLEN_TICKS 8

/* Kept per CPU. */
struct tick_timing {
    u64 ticks; /* of any task, so it stands still only while the CPU is offline */
    u64 stolen_ns;
    s64 undropped_ns;
    struct clock_timing {
        u64 period;
        u64 next_due;
        u64 silent_ns; /* less than a period, which is not counted yet */
    } clocks[CLOCKS_PER_CPU];
};

/* How many of the clock's ticks were left out since its last one. */
SHARED_INLINE u64 tick_count_missed(struct clock_timing *clock, u64 period, u64 due, u64 late_ns)
{
    u64 missed = clock->period == period && due > clock->next_due ? due - clock->next_due : 0;

    missed += clock->period == period ? clock->silent_ns : 0;
    *clock = (struct clock_timing){period, due + period * (1 + late_ns / period), missed % period};
    return missed / period;
}

/* For a late tick. `stolen_ns` is the kernel's total for this CPU, `tick_ns` what one tick stands
 * for, and `overruns` how many more fell due during the delay. */
SHARED_INLINE bool tick_was_stolen(struct tick_timing *timing, u64 stolen_ns, u64 tick_ns,
                                   u64 overruns)
{
    s64 undropped = timing->undropped_ns, most = (s64)(tick_ns * (MOST_STOLEN_TICKS + overruns));

    if (timing->stolen_ns)
        undropped += (s64)(stolen_ns - timing->stolen_ns);
    timing->stolen_ns = stolen_ns;
    timing->undropped_ns = undropped = undropped < most ? undropped : most;
    if (undropped <= 0)
        return false;
    undropped -= (s64)(tick_ns * (1 + overruns));
    timing->undropped_ns = undropped > -(s64)tick_ns ? undropped : -(s64)tick_ns;
    return true;
}
