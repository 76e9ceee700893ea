/* Keeps the shadow stacks, from probes. */
#pragma once

#include "walk/shadow.h"

DEFINE_ARRAY(probe_counters, BPF_MAP_TYPE_PERCPU_ARRAY, struct probe_counters, 1);

#define count_probe(field, amount) count_in(probe_counters, field, amount)

SHARED_INLINE struct shadow_entry *shadow_top(const struct shadow_stack *stack)
{
    return stack->depth ? shadow_entry_at(stack, stack->depth - 1) : NULL;
}

/* On a signal handler's own stack, the stack pointer says nothing about the frames it left. */
SHARED_INLINE u64 comparable_stack_pointer(u64 stack_pointer)
{
    return task_is_on_signal_stack(bpf_get_current_task_btf(), stack_pointer) ? 0 : stack_pointer;
}

/* The fields of struct probe_counters that say why a frame ended without its return. */
enum drop_reason {
    DROP_UNWOUND,
    DROP_ABANDONED,
    DROP_AT_EXIT,
    DROP_AT_END,
};

/* Returns the new entry's index plus one, or 0 if there is no room. */
int shadow_push(struct shadow_stack *stack, const struct shadow_entry *entry);
int shadow_pop(struct shadow_stack *stack, u64 now);
int shadow_drop(struct shadow_stack *stack, u32 depth, u64 now, u32 reason);

/* Drops all its frames, and frees it. */
int shadow_close(u64 id, u64 now, u32 reason);

/* Makes another stack the thread's running one. */
int shadow_switch(struct probe_thread *thread, u64 id);

/* For a thread that exits or executes another program. */
int shadow_end_thread(const struct thread_key *key);

/* Counts a call, and returns the key of its path. */
u64 calls_begin(struct probe_thread *thread, u64 parent, u64 function, u64 native_stack);
int calls_end(const struct shadow_entry *entry, u64 total_ns);
int calls_send_slice(u64 key, u64 now, u64 total_ns);
