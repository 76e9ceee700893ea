/* Counters by thread, by context and, for budgets, by stack. A probe notes what it adds, and that
 * is entered at the end of the hit, when the context and the stack are known. */
#pragma once

#include "uprobe/shadow.h"

/* A context of a probe file that the thread is in. */
struct open_context {
    u64 id;
    u64 serial;
    u64 heap_address; /* where its size can be read again, or 0 */
    u64 heap_width;
};

struct counting {
    struct context_place place;
    u64 stack;
    u64 pending[COUNTER_SLOTS];
    bool has_pending;
    bool has_place;
    bool has_stack;
    bool is_malloc;
    u64 ticket;  /* of a program that asks for its own counters */
    u64 closing; /* the context that it last closed, which a tick may still find */
    struct open_context contexts[MAX_NESTED_SCOPES];
    struct context_record record;
    u64 scratch[80]; /* for a runtime's hook */
};

/* By tid. Task storage would be simpler, but a probe that sleeps while it makes its own keeps all
 * other threads on that CPU from theirs. */
DEFINE_HASH(countings, u32, struct counting, MAX_THREADS);
DEFINE_HASH(contexts, struct context_key, struct context_state, MAX_CONTEXTS);

/* The current thread's. Null without statistics, and before its first hit. */
SHARED_INLINE struct counting *counting_now(void)
{
    return settings.features.statistics ? LOOKUP(countings, bpf_get_current_pid_tgid()) : NULL;
}

/* Make and remove the current thread's struct counting. The first returns 0 if there is no room. */
int counting_begin_thread(void);
int counting_end_thread(void);

/* Adds to a counter of the context and the stack. */
SHARED_INLINE void counting_note(struct counting *counting, u8 slot, u64 amount)
{
    if (slot >= COUNTER_SLOTS)
        return;
    counting->pending[slot] += amount;
    counting->has_pending = true;
}

/* Adds to the thread's counter too. */
int counting_add(struct probe_thread *thread, u32 slot, u64 amount);

/* Whether it takes a walk to tell the context, or a budget wants the stack. */
int counting_needs_stack(void);

/* At the end of a hit: gives what was added to the context and the stack. */
int counting_enter(struct probe_thread *thread, struct counting *counting);

/* Makes the context known, and returns its serial, or 0 if there is no room. One with another
 * serial or label, where these are given, has ended unseen, and is replaced. */
u64 context_open(u64 image, const struct context_place *place, u64 label);

SHARED_INLINE struct context_state *context_find(u64 image, u64 id)
{
    return LOOKUP(contexts, {image, id});
}

/* Notes a context's heap size and its peak. `size` is the bytes plus one, or 0 if unknown. */
int context_set_heap(u64 image, u64 id, u64 size);

/* Reads the heap of the innermost context of a probe file again. Returns its size plus one. */
u64 context_read_heap(struct probe_thread *thread);

/* Sends a context's last record, with the sizes in `counting->record`, and forgets the context. */
int context_close(struct probe_thread *thread, struct counting *counting, u64 id);

#define DECLARE_HOOK(name)                                                                         \
    int name##_hook(struct probe_thread *thread, const struct probe_action *action);
FOR_EACH_HOOKED_RUNTIME(DECLARE_HOOK)
