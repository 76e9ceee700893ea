/* The command line. */
#pragma once

#include "stack/profiles.h"
#include "output/output.h"
#include "probe/spec.h"
#include "serve/access.h"

#define DEFAULT_FREQUENCY 99
#define MAX_FREQUENCY 10000
#define DEFAULT_MAX_WALK_NS 1700000

enum exit_status {
    EXIT_DONE = 0,
    EXIT_FAILED = 1,
    EXIT_USAGE = 2,
    EXIT_EXCEEDED = 3,
};

/* An output of one event. */
struct event_output {
    enum event event;
    struct output output;
};

enum action {
    ACTION_RECORD,
    ACTION_TOP,
    ACTION_SERVE,
    ACTION_DOCTOR,
    ACTION_REPORT,
    ACTION_HELP,
    ACTION_VERSION,
};

enum limit_action {
    ON_LIMIT_REPORT,
    ON_LIMIT_SNAPSHOT,
    ON_LIMIT_SIGNAL,
};

struct budget {
    const char *text; /* as it was given */
    char *name;
    char *metric;
    u64 limit;
};

struct statistics_options {
    const char *path;
    u64 interval_ns;
    bool prints_table;
    bool is_exact;
    bool is_shared;
    const char *instance;
    u64 heap_warn; /* these two are 0 if not given */
    u64 heap_limit;
    enum limit_action on_limit;
    bool has_on_limit;
    int signal;
    ARRAY(struct budget) budgets;
};

struct report_options {
    ARRAY(const char *) files;
    ARRAY(const char *) bases;
    const char *sample_type; /* null for the files' own default */
    bool normalizes;
};

struct options {
    enum action action;
    ARRAY(pid_t) pids;
    char **command; /* null unless one is launched */
    const char *container;
    const char *cgroup;
    bool follows_children;
    u64 duration_ns;  /* 0 for no limit */
    u64 every_ns;     /* 0 for one period */
    u64 kept_periods; /* 0 for all */
    u32 frequency;
    enum frame_choice frames;
    bool events[EVENT_COUNT];
    struct probe_spec probes;
    double max_overhead; /* in percent */
    bool has_max_overhead;
    u64 max_walk_ns;
    u64 heap_sample;
    bool heap_objects;
    const char *heap_flag; /* one of those that need -e heap, if any was given */
    struct statistics_options statistics;
    struct report_options report;
    struct access access;
    struct features features;
    ARRAY(struct output) named_outputs;
    ARRAY(struct event_output) outputs;
    const struct format *format;
    struct grouping grouping;
    ARRAY(char *) owned_text;
};

static inline bool options_follow_children(const struct options *options)
{
    return options->follows_children || !options->pids.count;
}

static inline bool options_have_periods(const struct options *options)
{
    return options->every_ns || options->action == ACTION_SERVE;
}

/* Logs what is wrong and returns false. */
bool options_parse(struct options *options, int count, char **arguments);
void options_free(struct options *options);
