/* The contexts of one process, from when each is first seen to when it is folded into its type. */
#pragma once

#include "model/processes.h"
#include "profile/statistics.h"

#define MAX_TYPES 4096

struct context {
    struct context_stats stats; /* first, so that a pointer to it leads here */
    u64 serial;
    u64 label;         /* the address that its runtime names it by, or 0 */
    u64 first_objects; /* from when its allocations are counted; may be UNKNOWN */
    u32 last_trace;    /* TABLE_NONE before its first tick */
    u32 last_thread;   /* likewise */
    u8 runtime;
    u8 missed;              /* readings in a row that did not find it */
    u8 limits_exceeded;     /* for the observer of heaps */
    bool is_seen;           /* in this reading */
    bool awaits_name;       /* it is "[unknown]" for now */
    bool has_read_counters; /* from the target's memory, so they end with the last reading */
};

struct contexts {
    struct process_stats *process;
    void *tree; /* by id and serial */
    struct table types;
    u64 count; /* of all that there have been */
};

void contexts_init(struct contexts *contexts, struct process_stats *process);
void contexts_free(struct contexts *contexts);

/* Adds it if it is new. One that was found with no serial takes the first that comes. */
struct context *contexts_get(struct contexts *contexts, u64 id, u64 serial,
                             enum runtime_id runtime);

static inline bool context_is_named(const struct context *context)
{
    return context->stats.type && !context->awaits_name;
}

/* Only the first real name counts. */
void contexts_name(struct contexts *contexts, struct context *context, const char *name);

/* Brings each type's totals up to date. */
void contexts_total(struct contexts *contexts);

/* After a report: the closed ones are now only in their types' totals. */
void contexts_fold(struct contexts *contexts);

#define context_of(stats) ((struct context *)(stats))
