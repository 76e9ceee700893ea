/* For events that come too often to send a stack each time: it is sent once, and known by a key. */
#pragma once

#include "walk/script.h"

/* Two for each CPU, and some to spare, because a program that holds one can be preempted. */
struct pooled_capture {
    u64 is_taken;
    struct capture capture;
};

DEFINE_ARRAY(pooled_captures, BPF_MAP_TYPE_ARRAY, struct pooled_capture, 1);

/* Returns the index of a capture that is now the caller's, or -1. */
int capture_claim(void);

SHARED_INLINE void capture_release(struct pooled_capture *pooled)
{
    barrier();
    pooled->is_taken = 0;
}

/* Sends the stack if it is new, and returns its key. */
u64 capture_send_once(struct capture *capture, struct thread_state *thread);

/* The key of the current stack, or 0. Inlined, as the walks need all the depth that calls have. */
SHARED_INLINE u64 keyed_stack_take(const struct thread_key *key, struct thread_state *thread,
                                   u8 flags)
{
    u32 index = capture_claim();
    struct pooled_capture *pooled = bpf_map_lookup_elem(&pooled_captures, &index);
    u64 stack = 0;

    if (!pooled)
        return 0;
    if (thread) {
        capture_begin(&pooled->capture, key);
        pooled->capture.sample.flags = SAMPLE_KEYED | flags;
        capture_stacks(&pooled->capture, thread, bpf_get_current_task_btf());
        stack = capture_send_once(&pooled->capture, thread);
    }
    capture_release(pooled);
    return stack;
}
