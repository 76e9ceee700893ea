/* Walks the stacks of the thread that the program runs in. */
#pragma once

#include "walk/script.h"

#define PF_EXITING 4

/* Two for each CPU, and some to spare, because a program that holds one can be preempted. */
struct pooled_capture {
    u64 is_taken;
    struct capture capture;
};

DEFINE_ARRAY(pooled_captures, BPF_MAP_TYPE_ARRAY, struct pooled_capture, 1);

/* One for each CPU: a per-CPU map cannot hold a value this large. */
DEFINE_ARRAY(tick_captures, BPF_MAP_TYPE_ARRAY, struct capture, 1);

/* Returns the index of a capture that is now the caller's, or -1. */
int capture_claim(void);

SHARED_INLINE void capture_release(struct pooled_capture *pooled)
{
    /* Another CPU may take it next, and must not see this one's writes after its own. */
    __sync_lock_test_and_set(&pooled->is_taken, 0);
}

/* The tracer counts the files that it lets go, as a cached mapping may name one. */
extern volatile u64 removed_files;

/* An event calls this, may add kernel frames, then calls capture_stacks() and capture_send(). */
int capture_begin_current(struct capture *capture, const struct thread_key *thread);

/* capture_send() returns 0 if the ring buffer was full. capture_send_once() sends the stack only if
 * it is new, and returns its key. */
int capture_send(struct capture *capture, struct thread_state *thread);
u64 capture_send_once(struct capture *capture, struct thread_state *thread);

int capture_measure_perf_map(struct capture *capture);
int capture_copy_stack(struct capture *capture);

SHARED_INLINE void capture_kernel_stack(struct capture *capture, void *context)
{
    long size = bpf_get_stack(context, capture->payload, MAX_KERNEL_FRAMES * sizeof(u64), 0);

    if (size > 0) {
        capture->payload_size = size;
        capture->sample.kernel_count = (u64)size / sizeof(u64);
    }
}

/* Returns WALK_CONTINUE, or else how the walk ends with no frames. A thread has no user stack while
 * it exits, between two programs, or if it is one of the kernel's workers for the process. */
SHARED_INLINE enum walk_status task_walk_start(struct task_struct *task, struct walk_start *start,
                                               struct mapping_scratch *scratch)
{
    bool is_64_bit = task_user_registers(task, &start->registers, scratch->words);

    if (!task->mm || (task->flags & PF_EXITING) || !start->registers.pc)
        return WALK_COMPLETE;
    start->first_stack_pointer = task->mm->start_stack;
    start->futex = (settings.features.wall || settings.features.lists_threads) &&
                           task_system_call(task) == SYSCALL_FUTEX
                       ? start->registers.value[ARGUMENT_REGISTER(0)]
                       : 0;
    start->is_on_signal_stack = settings.features.has_probes &&
                                task_is_on_signal_stack(task, start->registers.value[REGISTER_SP]);
    return is_64_bit ? WALK_CONTINUE : WALK_NO_UNWIND_INFO;
}

SHARED_INLINE void capture_stacks(struct capture *capture, struct thread_state *thread)
{
    struct task_struct *task = bpf_get_current_task_btf();
    struct native_cursor *cursor = &capture->native;

    capture->sample.native_status = task_walk_start(task, &capture->start, &cursor->scratch);
    if (capture->sample.native_status != WALK_CONTINUE)
        return;

    u64 version = mappings_version(task->mm, hash_mix(capture->sample.thread.image, removed_files));

    if (!version || version != cursor->mappings_version)
        cursor->mapping_count = 0;
    cursor->mappings_version = version;
    capture->start.registers.is_at_entry = capture->sample.flags & SAMPLE_AT_ENTRY;
    native_walk(capture);
    if (!capture->sample.native_count && task_is_in_exec(task)) {
        capture->sample.native_status = WALK_COMPLETE;
        return;
    }
    /* The rest of a deferred walk may meet generated code. */
    if (cursor->has_generated_code || capture->sample.native_status == WALK_DEFERRED)
        capture_measure_perf_map(capture);
    script_walk(capture, thread);
    if (capture->sample.native_status == WALK_DEFERRED)
        capture_copy_stack(capture);
}

/* The key of the current stack, or 0. Inlined, as the walks need all the depth that calls have. */
SHARED_INLINE u64 keyed_stack_take(const struct thread_key *key, struct thread_state *thread,
                                   u8 flags)
{
    struct pooled_capture *pooled = LOOKUP(pooled_captures, capture_claim());
    u64 stack = 0;

    if (!pooled)
        return 0;
    if (thread) {
        capture_begin_current(&pooled->capture, key);
        pooled->capture.sample.flags = SAMPLE_KEYED | flags;
        capture_stacks(&pooled->capture, thread);
        stack = capture_send_once(&pooled->capture, thread);
    }
    capture_release(pooled);
    return stack;
}
