/* One run of the tracer on a target, and how its results are gathered: once, or for each period. */
#pragma once

#include "run/monitor.h"
#include "run/results.h"

enum loop_end {
    LOOP_DURATION,
    LOOP_SIGNAL,
    LOOP_TARGETS_ENDED,
};

struct recording {
    const struct options *options;
    struct targets targets;
    struct kernel *kernel;
    struct collector *collector;
    struct prober *prober;   /* null without probes */
    struct monitor *monitor; /* null without statistics */
    int signal_fd;
    u64 start_ns; /* by the monotonic clock */
    u64 end_ns;   /* 0 until it has stopped */
    enum loop_end end;
    u64 next_cost_reading;

    /* Of the period that is being recorded, which may be the only one. */
    u64 period_start_ns;
    struct cpu_totals cpu_before;
    u64 calls_without_stack; /* in all periods */
};

/* The results from the period's start until now, or until the recording stopped. Notes count from
 * the attach, unless `earlier_counts` is given; it keeps the counts from one period to the next. */
struct results recording_gather(struct recording *recording, struct table *earlier_counts);

/* After the results have been used, with no drain in between. Frees them. */
void recording_next_period(struct recording *recording, struct results *results);

/* In place of a summary, for a recording in periods. */
void recording_print_totals(const struct recording *recording, const struct results *last);
