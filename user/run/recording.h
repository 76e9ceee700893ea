/* One run of the tracer on a target: its parts, and how the results of a period are gathered. */
#pragma once

#include "event/events.h"
#include "run/stats_reporter.h"
#include "run/targets.h"
#include "statistics/runtime_counters.h"

enum loop_end {
    LOOP_DURATION,
    LOOP_SIGNAL,
    LOOP_TARGETS_ENDED,
};

/* From the kernel on, each part uses only those before it. */
struct recording {
    const struct run_config *config;
    struct targets targets;
    struct kernel *kernel;
    struct model model;
    struct engine engine;
    struct events events;
    struct runtime_counters counters;
    struct stats_reporter *reporter; /* null without statistics */
    struct prober *prober;           /* null without probes */

    int signal_fd;
    u64 first_resident, last_resident; /* in bytes; the first is 0 for a command */
    u64 end_ns;                        /* 0 until it has stopped */
    enum loop_end end;
    int statistics_status;        /* an exit status, once it has stopped */
    struct cpu_totals cpu_before; /* in the earlier periods */
    struct shared_notes notes;
};

/* Makes the shown events' profiles, from the period's start until now, or until recording stopped.
 * Notes count from the attach, unless `earlier_counts` keeps the counts from one period to the
 * next.
 */
void recording_gather(struct recording *recording, struct table *earlier_counts);

/* After the profiles have been used, with no drain in between. */
void recording_next_period(struct recording *recording);

/* The profile for an output. */
const struct profile *recording_profile(const struct recording *recording,
                                        const struct event_output *output);

int recording_exit_status(const struct recording *recording, bool is_delivered);
