/* What to record, and where it goes. The command line fills it in, and a recording only reads it.
 */
#pragma once

#include "event/list.h"
#include "output/output.h"
#include "serve/access.h"
#include "statistics/options.h"

enum exit_status {
    EXIT_DONE = 0,
    EXIT_FAILED = 1,
    EXIT_USAGE = 2,
    EXIT_EXCEEDED = 3,
};

enum run_mode {
    RUN_RECORD,
    RUN_TOP,
    RUN_SERVE,
    RUN_DUMP,
};

enum target_kind {
    TARGET_NONE,
    TARGET_COMMAND,
    TARGET_PIDS,
    TARGET_CONTAINERS,
    TARGET_CGROUPS,
    TARGET_PODS,
    TARGET_NAMES,
    TARGET_MACHINE,
};

struct words {
    ARRAY(const char *) all;
};

/* An output of one event. */
struct event_output {
    const struct event_ops *event;
    struct output output;
};

struct run_config {
    enum run_mode mode;
    enum target_kind target_kind;
    ARRAY(pid_t) pids;
    char **command;            /* null unless one is launched */
    struct words target_names; /* of containers, cgroups, pods or programs */
    bool follows_children;
    bool uses_debuginfod;
    u64 duration_ns;  /* 0 for no limit */
    u64 every_ns;     /* 0 for one period */
    u64 kept_periods; /* 0 for all */
    enum frame_choice frames;
    bool has_frame_choice;
    bool wants_json; /* of a dump */
    event_set shown_events;
    event_set open_events; /* those, and what statistics and budgets need */
    struct probe_spec probes;
    double max_overhead; /* in percent */
    struct kernel_options kernel;
    struct statistics_options statistics;
    struct access access;
    ARRAY(struct event_output) outputs;
    struct grouping grouping;
    struct filter filter;
    event_set timed_events; /* those with an output that shows when things happened */
};
