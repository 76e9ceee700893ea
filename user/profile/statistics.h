/* Runtime statistics, cumulative since attach: what the JSON lines, the tables and `top` read. */
#pragma once

#include "base/table.h"
#include "contexts.h"
#include "profile/measures.h"
#include "base/origin.h"

#define HISTORY_LENGTH 32
#define UNKNOWN UINT64_MAX

/* Histories are most of what many contexts take, so one has only as many bytes for each reading
 * as its largest needs, and none while all are equal to `last`. */
struct history {
    u8 *readings; /* the oldest first */
    u64 last;
    u8 count;
    u8 width;
};

void history_add(struct history *history, u64 reading);
u64 history_at(const struct history *history, size_t index);

/* Each may be UNKNOWN. */
struct heap_size {
    u64 used;
    u64 allocated;
    u64 objects;
    u64 peak;
};

#define UNKNOWN_HEAP ((struct heap_size){UNKNOWN, UNKNOWN, UNKNOWN, UNKNOWN})

struct usage {
    u64 cpu_ns;
    u64 recent_cpu_ns;  /* in the last interval */
    u64 earlier_cpu_ns; /* up to its end */
    struct measures measures;
};

static inline void usage_end_interval(struct usage *usage)
{
    usage->recent_cpu_ns = usage->cpu_ns - usage->earlier_cpu_ns;
    usage->earlier_cpu_ns = usage->cpu_ns;
}

enum lower_bound {
    LOWER_BOUND_HEAP = 1,
    LOWER_BOUND_PEAK = 2,
    LOWER_BOUND_COUNTERS = 4,
    LOWER_BOUND_GAUGES = 8,
};

struct type_total {
    struct usage usage;
    struct heap_size heap;
    u64 count;
    u8 lower_bounds;
};

/* All the contexts of one name in one process. */
struct type_stats {
    const char *kind;
    const char *name;
    const char *const *phases; /* that its contexts can be in; may be null */
    bool has_own_heap;
    bool has_no_cpu;          /* that can be told */
    struct type_total folded; /* those that have had their last report */
    struct type_total all;
    u64 live;
};

struct context_stats {
    u64 id;
    u64 number; /* counts the contexts of its process, so it tells apart those with one id */
    struct type_stats *type;
    char *own_name; /* null if it is the type's */
    struct usage usage;
    struct heap_size heap;
    struct history history;
    u8 lower_bounds;
    bool is_closed;
    bool has_no_label; /* in profiles, as a main interpreter has none */
};

static inline const char *context_name(const struct context_stats *context)
{
    return context->own_name ?: context->type ? context->type->name : "[unknown]";
}

struct thread_stats {
    u32 tid;
    char *name; /* may be null */
    u64 ticks;
    struct usage usage;
    bool has_lower_gauges;
    bool has_ended;
    bool is_hidden; /* to keep the reports short, or because it has nothing to show */
};

struct category_stats {
    const char *name;
    u64 reserved;
    u64 committed;
};

struct process_stats {
    u32 pid;
    const char *name;
    struct origin origin; /* the process owns the texts */
    char runtime[64];
    struct usage usage;
    struct history resident;
    ARRAY(struct category_stats) categories;
    ARRAY(struct thread_stats *) threads;
    ARRAY(struct context_stats *) contexts;
    ARRAY(struct type_stats *) types;
    bool has_unlisted_contexts;
    bool has_ended;
};

struct statistics {
    const char *instance;
    u64 time_ns; /* since 1970 */
    u64 elapsed_ns;
    u64 interval_ns; /* since the last report */
    bool is_final;
    bool is_partial; /* the counters from probes */
    u64 lost_samples;
    u64 lost_events;
    u64 unmatched_enters;
    u64 unmatched_returns;
    /* Those that probes count, so that one that a context lacks is 0. */
    ARRAY(const char *) context_counters;
    ARRAY(struct process_stats *) processes;
};
