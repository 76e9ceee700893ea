/* Keeps the statistics: from ticks and records as they come, and from a reading of the target and
 * of the kernel's maps at each interval. */
#pragma once

#include "event/objects/objects.h"
#include "event/vmem/vmem.h"
#include "probe/slots.h"
#include "statistics/contexts.h"

struct tracked_process {
    struct process_stats stats; /* first, so that a pointer to it leads here */
    struct process *process;
    struct contexts contexts;
    struct table threads;   /* of struct thread_stats, by tid */
    u64 mappings_version;   /* as of which its mappings were last read */
    bool has_final_figures; /* its runtime's last figures came as it exited */
    bool is_retired;        /* it has ended, and has had its last report */
};

typedef void heap_observer(void *observer, const struct tracked_process *tracked,
                           struct context *context, u64 bytes);

struct stats_tracker {
    struct statistics statistics;
    const struct engine *engine;
    struct threads *threads;
    const struct vmem *vmem; /* null without that event */
    const struct objects *objects;
    bool has_rss;
    bool has_hooks;
    struct counter_slots slots; /* the prober fills them in */
    u64 period_ns;
    u64 read_time; /* when the last reading ended */
    struct table by_image;
    struct table names;
    size_t closed_count; /* contexts that await their last report */
    bool is_baseline;
    u64 heap_limit;         /* 0 if there is none */
    heap_observer *on_heap; /* optional; for each size that is learned */
    void *observer;
};

/* After the events have been opened. */
struct stats_tracker *tracker_new(const struct events *events);
/* Without hooks, the end of a context is seen only where its runtime lists them. */
bool tracker_can_follow(const struct stats_tracker *tracker, enum runtime_id runtime);

void tracker_free(struct stats_tracker *tracker);

struct tracked_process *tracker_process(struct stats_tracker *tracker, struct process *process);
struct thread_stats *tracker_thread(struct tracked_process *tracked, u32 tid);

/* These are among its subscriber_ops. */
void tracker_on_report(void *tracker, struct process *process, const struct function_record *record,
                       const struct memory *memory);
void tracker_mark_in_use(void *tracker, struct sweep *sweep);
void tracker_forget_unused(void *tracker);

/* Call it just after the ring buffer has been read. A baseline is what counters start from. */
void tracker_read(struct stats_tracker *tracker, bool is_baseline);

/* For a report between two readings, which only passes closed contexts on. */
void tracker_total(struct stats_tracker *tracker);

/* After each report. */
void tracker_fold(struct stats_tracker *tracker);
