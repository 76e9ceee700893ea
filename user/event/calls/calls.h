/* The event calls: how often probed functions ran, and for how long. BPF counts them in a tree of
 * call paths. */
#pragma once

#include "event/event.h"

struct function_calls {
    const struct function *function; /* null if its name was lost */
    u64 calls;
    u64 total_ns; /* with its callees; recursion counts once */
    u64 self_ns;
    u64 p50_ns;
    u64 p99_ns;
    u64 max_ns;
};

/* A path as it was last read. */
struct reported_path {
    struct call_path path;
    bool is_needed; /* during a sweep */
};

/* Of one function, since BPF began to time it. */
struct reported_calls {
    u64 ended;
    u64 counted;
    bool has_path; /* during a sweep */
};

struct calls {
    struct event event;
    struct table paths;                /* as fetched from the kernel for this reading */
    struct table by_function;          /* for the rows */
    ARRAY(struct function_calls) rows; /* of the summary, by total, the largest first */
    u64 without_stack;
    struct table reported_paths; /* these two hold what earlier periods have had */
    struct table reported_calls;
};

static inline struct reported_calls *reported_calls_of(struct calls *calls, u64 function)
{
    return table_put(&calls->reported_calls, &function, sizeof(function), NULL);
}

/* Its part in a sweep. The first removes from the kernel the paths that cannot change again, so
 * that the keys in them can go. The second removes the times of the functions that went. */
void calls_sweep_paths(void *self, struct sweep *sweep);
void calls_sweep_functions(void *self);
