/* How the layers above hear what the target does. Events, statistics and probes each subscribe,
 * and the model and the stack engine know none of them. */
#pragma once

#include "base/array.h"
#include "profile/tiers.h"
#include "record.h"

struct memory;
struct process;
struct sweep;

/* One stack of one thread, at one time. */
struct sample {
    u64 time;
    u64 ticks; /* its weight. 0 for a stack that an event took, which has a key instead */
    u64 key;
    const struct thread *thread;
    u32 trace; /* its frames and its list of labels; see stack/traces.h */
    enum walk_status status;
    bool is_waking;           /* the thread was about to get the CPU, so its stack is a marker */
    struct tier_reading tier; /* of a tick */
    bool has_unknown_context;
    struct context_place context;
    u64 context_key; /* of the context's name, or 0 */
    u64 heap_bytes;  /* of the context or interpreter, plus one; 0 if unknown */
};

/* A stretch of time in which the probes of allocators were in. See probe/windows.h. */
struct probe_window {
    u64 number; /* from 1. With 0, this says that from `closed_at` on they are in windows only */
    u64 closed_at;
    u64 open_ns;
    u64 stands_for_ns; /* with the rest before it */
    u64 cpu_ns;        /* that the target used in it, */
    u64 cost_ns;       /* and of that the probes */
};

/* Each is optional, and gets the `self` that was given to subscribe(). */
struct subscriber_ops {
    /* For a process that was running before it was followed. Later ones come as records. */
    void (*on_attach)(void *self, struct process *process);
    void (*on_process)(void *self, struct process *process, const struct process_record *record);
    /* The process's mappings have been read anew, and its files are loaded. */
    void (*on_scan)(void *self, struct process *process);
    void (*on_sample)(void *self, const struct sample *sample);
    /* For a copy of a runtime's statistics, which its BPF half has sent. */
    void (*on_report)(void *self, struct process *process, const struct function_record *record,
                      const struct memory *memory);
    /* For each record of a type that the stack engine does not read itself. */
    void (*on_record)(void *self, enum record_type type, const void *record, size_t size);
    /* After all its records. */
    void (*on_window)(void *self, const struct probe_window *window);
    /* After each drain of the ring buffer. Returns how soon it wants the next, in nanoseconds. */
    u64 (*poll)(void *self);
    /* Recording has stopped, and the last record has been read. */
    void (*finish)(void *self);

    /* Sets `idle_rounds` to 0 in the files that it needs. See stack/release.c. */
    void (*mark_needed_files)(void *self);
    /* For a sweep; see stack/sweep.h. The first tells what must stay. The second drops its
     * pointers to the processes that are gone. */
    void (*mark_in_use)(void *self, struct sweep *sweep);
    void (*forget_unused)(void *self);
};

struct subscriber {
    const struct subscriber_ops *ops;
    void *self;
};

struct subscribers {
    ARRAY(struct subscriber) all;
};

static inline void subscribe(struct subscribers *subscribers, const struct subscriber_ops *ops,
                             void *self)
{
    array_push(&subscribers->all, {ops, self});
}

/* Calls one operation of each subscriber, in the order in which they subscribed. */
#define NOTIFY(subscribers, operation, ...)                                                        \
    do {                                                                                           \
        array_for_each (each_, &(subscribers)->all)                                                \
            if (each_->ops->operation)                                                             \
                each_->ops->operation(each_->self, ##__VA_ARGS__);                                 \
    } while (0)
