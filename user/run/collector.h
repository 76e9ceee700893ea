/* Takes the records from the ring buffer, and counts what they tell. */
#pragma once

#include "statistics/runtime_counters.h"
#include "stack/jit_names.h"
#include "event/watch.h"
#include "model/overhead.h"
#include "statistics/statistician.h"

/* Ticks equal samples plus lost. */
struct totals {
    u64 ticks;
    u64 samples;
    u64 lost;
    u64 unwalked; /* samples that share the stack of another tick */
    u64 deep_kernel_stacks;
    u64 by_status[WALK_STATUS_COUNT];
    struct counters kernel;
    u64 counts[THREAD_COUNT_COUNT];
    u64 incomplete_keyed_stacks;
    u64 timed_out_keyed_stacks;
    u64 skipped_runs[COST_SOURCE_COUNT];
};

struct collector {
    struct kernel *kernel;
    struct files files;
    struct processes processes;
    struct threads threads;
    struct functions functions;
    struct jit_names jit_names;
    struct stacks stacks;
    struct runtime_counters counters;
    struct memory_watch memory;
    struct overhead overhead;
    struct statistician *statistician; /* null without statistics; the collector frees it */
    struct table heap_peaks; /* from a context's label, as in struct stack_place, to bytes */
    u32 kernel_depth;        /* at which the kernel's stacks are cut */
    s64 boot;                /* see machine_boot() */
    const char *instance;    /* may be null */
    const char *target_name; /* of a container or cgroup, or null */
    struct process nobody;   /* the main process of a cgroup that has none yet */
    struct process *main_process;
    char description[256]; /* of that, such as "python3, CPython 3.11" */
    bool has_unseen_threads;
    bool is_behind; /* the last drain ran out of time */
    struct totals totals;
    struct table reported_paths; /* these two are for calls.c, in a recording in periods */
    struct table reported_calls;
    u64 sweep_time;
    u64 release_time; /* of the last look for files to let go */
    struct frame native_frames[MAX_NATIVE_FRAMES];
};

/* `max_overhead` is in percent. */
struct collector *collector_new(struct kernel *kernel, const struct features *features,
                                enum frame_choice choice, double max_overhead);
void collector_free(struct collector *collector);

/* Starts to follow a process. The first is the main one. Logs a failure and returns null. */
struct process *collector_add_process(struct collector *collector, pid_t pid, u64 flags,
                                      bool is_named);
void collector_describe(struct collector *collector);

/* Finds threads that wall has not seen switch yet, and takes the stacks of the sleeping ones. */
void collector_find_threads(struct collector *collector);

/* Before wall is read: takes the stacks of the open waits whose stacks were put off. */
void collector_walk_deferred_waits(struct collector *collector);

/* Returns how soon it should be called again. */
u64 collector_drain(struct collector *collector);

void collector_on_process(struct collector *collector, const struct process_record *record);

/* For the end of a period that is not the last. Brings names and the counts of losses up to date.
 */
void collector_update(struct collector *collector);

/* For when recording has stopped. Completes the totals. */
void collector_finish(struct collector *collector);
