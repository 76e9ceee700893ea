/* All that a recording found, for the notes and the summary. */
#pragma once

#include "cli/options.h"
#include "event/calls/calls.h"
#include "probe/prober.h"

struct notes {
    ARRAY(char *) all;
    struct table *earlier_counts; /* by text; null to count from the attach */
};

/* Two measures of the same CPU time. */
struct cpu_totals {
    u64 ticks;
    u64 accounted_ns; /* by the kernel */
};

struct results {
    const struct options *options;
    const struct collector *collector;
    u64 start_ns; /* of the recording, by the monotonic clock */
    u64 period_start_ns;
    u64 duration_ns;
    struct cpu_totals cpu;
    int status;                            /* for the exit, from the statistics */
    struct profile *profiles[EVENT_COUNT]; /* null for an event that was not asked for */
    struct probe_totals probes;
    struct call_table calls;
    struct notes sample_notes;
    struct notes probe_notes;
    struct notes memory_notes[EVENT_COUNT];
};

void results_free(struct results *results);

/* For the exit. */
int results_status(const struct results *results, bool is_delivered);

/* For the heading of a table: how much of the recording an event covers, if it was detached. */
struct short_text results_coverage(const struct results *results, enum event event);

/* The part of `duration_ns` in which the event was attached. */
u64 results_covered_ns(const struct results *results, enum event event);
