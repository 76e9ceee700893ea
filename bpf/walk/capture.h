/* Takes the current thread's stacks and sends them as one sample. */
#pragma once

#include "track/mapping.h"
#include "track/maps.h"
#include "walk/peek.h"
#include "walk/walk_clock.h"

#define SAMPLE_PAYLOAD_SIZE (64 * 1024)
#define FUNCTION_PAYLOAD_SIZE (16 * 1024)
#define STACK_WINDOW_SIZE 1024
#define RECENT_MAPPINGS 8
#define RECENT_FUNCTIONS 512
#define RECENT_RULES 512
#define RECENT_SITES 1024
#define PF_EXITING 4

_Static_assert(sizeof(u64) * MAX_KERNEL_FRAMES +
                       sizeof(struct frame) * (MAX_NATIVE_FRAMES + MAX_SCRIPT_FRAMES) +
                       sizeof(struct stack_copy) <=
                   SAMPLE_PAYLOAD_SIZE,
               "the deepest sample must fit");

/* A read of the target costs the same for 1 KiB as for a word, and the next frame is near. */
struct unwind_memory {
    u64 window_address;
    u64 window[STACK_WINDOW_SIZE / 8];
};

struct code_mapping {
    struct mapping_info info;
    struct file_state file;
    u64 file_is_known;
};

struct recent_rule {
    u64 key;
    struct unwind_rule rule;
};

/* What a runtime's step has learned of one return address. It checks that `stamp` is still at
 * `stamp_address` before it relies on that. */
struct recent_site {
    u64 site;
    u64 function;
    u64 stamp_address;
    u32 stamp;
    u32 frame_size;
};

struct native_cursor {
    struct registers registers;
    struct registers leaf;
    struct unwind_memory memory;
    struct mapping_scratch scratch;
    u64 first_stack_pointer;
    u64 leaf_stack_pointer;
    u64 generated_stack_pointer; /* of the innermost frame in generated code */
    u64 copy_address;
    u64 copy_end;
    u64 mappings_version;
    u32 runtimes; /* whose interpreters the stack passed through */
    u32 mapping_count;
    u16 has_generated_code;
    u16 is_executable;        /* the last frame's */
    u32 is_in_generated_code; /* the last frame is, and has not been left yet */
    struct code_mapping mappings[RECENT_MAPPINGS]; /* valid for that version */
    struct recent_rule rules[RECENT_RULES];        /* valid for ever */
    struct recent_site sites[RECENT_SITES];
};

struct script_cursor {
    u32 runtime;
    u32 status;
    u64 hint;       /* the walker's, kept between the samples of a thread */
    u64 state[384]; /* the walker's, for one sample */
    u64 recent_functions[RECENT_FUNCTIONS];
    u32 function_size;
    u32 function_is_partial;
    struct function_facts facts;
    struct function_record function;
    u8 function_payload[2 * FUNCTION_PAYLOAD_SIZE];
};

/* The scratch space of one capture, and every cursor of its loops. Payloads have room to spare,
 * because the verifier bounds an offset and a size separately. */
struct capture {
    u64 payload_size;
    u64 hash;  /* of the frames so far */
    u64 futex; /* that the thread waits on, or 0 */
    struct walk_clock clock;
    struct peek_cache peeks;
    struct native_cursor native;
    struct script_cursor script;
    struct sample_record sample;
    u8 payload[SAMPLE_PAYLOAD_SIZE + TARGET_PAGE_SIZE];
};

/* A probe calls capture_begin(), may add kernel frames, then capture_stacks(), capture_send(). */
int capture_begin(struct capture *capture, const struct thread_key *thread);
int capture_send(struct capture *capture, struct thread_state *thread);

SHARED_INLINE void capture_kernel_stack(struct capture *capture, void *context)
{
    long size = bpf_get_stack(context, capture->payload, MAX_KERNEL_FRAMES * sizeof(u64), 0);

    if (size > 0) {
        capture->payload_size = size;
        capture->sample.kernel_count = (u64)size / sizeof(u64);
    }
}

/* Where the next `TARGET_PAGE_SIZE` bytes or fewer of the payload go. */
SHARED_INLINE void *capture_end(struct capture *capture)
{
    u64 size = capture->payload_size;

    opaque(size);
    return &capture->payload[size & (SAMPLE_PAYLOAD_SIZE - 8)];
}

SHARED_INLINE struct frame *capture_add_frame(struct capture *capture, enum frame_kind kind,
                                              u64 object, u32 offset)
{
    struct frame *frame = capture_end(capture);

    *frame = (struct frame){.object = object, .offset = offset, .kind = kind};
    capture->payload_size += sizeof(*frame);
    capture->hash = hash_mix(capture->hash, object + offset);
    return frame;
}

/* `index` must be below the sample's count. */
SHARED_INLINE struct frame *capture_native_frame(struct capture *capture, u64 index)
{
    u64 offset = capture->sample.kernel_count * sizeof(u64) + index * sizeof(struct frame);

    opaque(offset);
    return (void *)&capture->payload[offset & (SAMPLE_PAYLOAD_SIZE - 8)];
}

SHARED_INLINE struct frame *capture_last_native_frame(struct capture *capture)
{
    return capture_native_frame(capture, capture->sample.native_count - 1);
}

/* No frame of the thread's stack lies at or above this. Both libcs put a thread's own data there.
 */
SHARED_INLINE u64 capture_stack_top(const struct capture *capture)
{
    return capture->sample.thread_pointer > capture->native.leaf_stack_pointer
               ? capture->sample.thread_pointer
               : capture->native.first_stack_pointer;
}

/* The tracer counts them, as what was cached of mappings may name one. */
extern volatile u64 removed_files;

int native_walk(struct capture *capture);
int native_copy_stack(struct capture *capture);
int script_walk(struct capture *capture, struct thread_state *thread);

/* A thread has no user stack while it exits, between two programs, or if it is one of the kernel's
 * workers for the process. */
SHARED_INLINE void capture_stacks(struct capture *capture, struct thread_state *thread,
                                  struct task_struct *task)
{
    struct native_cursor *cursor = &capture->native;
    bool is_64_bit = task_user_registers(task, &cursor->registers, cursor->memory.window);

    if (!task->mm || (task->flags & PF_EXITING) || !cursor->registers.pc)
        return;
    if (!is_64_bit) {
        capture->sample.native_status = WALK_NO_UNWIND_INFO;
        return;
    }
    peek_forget(&capture->peeks);
    cursor->first_stack_pointer = task->mm->start_stack;

    u64 version = mappings_version(task->mm, hash_mix(capture->sample.thread.image, removed_files));

    if (!version || version != cursor->mappings_version)
        cursor->mapping_count = 0;
    cursor->mappings_version = version;
    capture->futex = settings.features.wall && task_system_call(task) == SYSCALL_FUTEX
                         ? cursor->registers.value[ARGUMENT_REGISTER(0)]
                         : 0;
    native_walk(capture);
    if (!capture->sample.native_count && task_is_in_exec(task)) {
        capture->sample.native_status = WALK_COMPLETE;
        return;
    }
    script_walk(capture, thread);
    if (capture->sample.native_status == WALK_DEFERRED)
        native_copy_stack(capture);
}
