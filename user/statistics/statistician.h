/* Keeps the statistics: from ticks and records as they come, and from a reading of the target and
 * of the kernel's maps at each interval. */
#pragma once

#include "statistics/contexts.h"
#include "model/functions.h"
#include "probe/slots.h"
#include "model/threads.h"
#include "event/vmem/vmem.h"

struct watched {
    struct process_stats stats; /* first, so that a pointer to it leads here */
    const struct process *process;
    struct contexts contexts;
    struct table threads;  /* of struct thread_stats, by tid */
    bool has_said_goodbye; /* its runtime's last figures came as it exited */
    bool is_retired;       /* it has ended, and has had its last report */
};

typedef void heap_observer(void *observer, const struct watched *watched, struct context *context,
                           u64 bytes);

struct statistician {
    struct statistics statistics;
    struct threads *threads;
    const struct functions *functions;
    const struct vmem *vmem; /* null without that event */
    bool has_rss;
    const struct counter_slots *slots;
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

struct statistician *statistician_new(struct threads *threads, const struct functions *functions,
                                      const struct counter_slots *slots, u64 period_ns);
void statistician_free(struct statistician *statistician);

struct watched *statistician_watch(struct statistician *statistician,
                                   const struct process *process);
struct thread_stats *statistician_thread(struct watched *watched, u32 tid);

/* For the thread's last stack and labels. `heap_bytes` is plus one. */
void statistician_on_tick(struct statistician *statistician, const struct thread *thread, u64 time,
                          u64 heap_bytes);
void statistician_on_close(struct statistician *statistician, const struct context_record *record);
void statistician_on_report(struct statistician *statistician, const struct process *process,
                            const struct function_record *record, const struct memory *memory);

/* Call it just after the ring buffer has been read. A baseline is what counters start from. */
void statistician_read(struct statistician *statistician, bool is_baseline);

/* For a report between two readings, which only passes closed contexts on. */
void statistician_total(struct statistician *statistician);

/* After each report. */
void statistician_fold(struct statistician *statistician);
