/* Takes a thread's stacks and sends them as one sample. */
#pragma once

#include "walk/peek.h"
#include "walk/walk_clock.h"

#define SAMPLE_PAYLOAD_SIZE (64 * 1024)
#define FUNCTION_PAYLOAD_SIZE (16 * 1024)
#define RECENT_MAPPINGS 8
#define RECENT_FUNCTIONS 512
#define RECENT_RULES 512
#define RECENT_SITES 1024

_Static_assert(sizeof(u64) * MAX_KERNEL_FRAMES +
                       sizeof(struct frame) * (MAX_NATIVE_FRAMES + MAX_SCRIPT_FRAMES) +
                       sizeof(struct stack_copy) <=
                   SAMPLE_PAYLOAD_SIZE,
               "the deepest sample must fit");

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
    u64 checked_at; /* the time of the last sample that did so */
    u32 stamp;
    u32 frame_size;
};

/* What a runtime's step knew of a frame that it named, for a guest's walker. */
struct generated_frame {
    u64 code;    /* 0 for a stub */
    u64 address; /* in compiled code; 0 in an interpreter */
    u64 frame_pointer;
};

struct native_cursor {
    struct registers registers;
    struct mapping_scratch scratch;
    u64 leaf_stack_pointer;
    u64 goroutine_stack_pointer; /* where a callback from C has hidden frames, or 0 */
    u64 generated_stack_pointer; /* of the innermost frame in generated code */
    u64 generated_thread; /* the runtime's own record of it, if a step has come across that */
    u64 copy_address;
    u64 copy_end;
    u64 mappings_version;
    runtime_mask runtimes; /* whose interpreters the stack passed through */
    u32 mapping_count;
    u16 has_generated_code;
    u16 is_executable;                             /* the last frame's mapping is */
    u32 is_in_generated_code;                      /* the last frame, until it has been left */
    struct code_mapping mappings[RECENT_MAPPINGS]; /* valid for `mappings_version` */
    struct recent_rule rules[RECENT_RULES];        /* valid for ever */
    struct recent_site sites[RECENT_SITES];
    struct generated_frame generated[MAX_NATIVE_FRAMES];
};

struct script_cursor {
    u32 runtime;
    u32 status;
    u64 hint;       /* what a walker keeps between the samples of a thread */
    u64 state[384]; /* a walker's own struct, for one sample */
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
    u64 hash; /* of the frames so far */
    struct walk_start start;
    struct walk_clock clock;
    struct peek_cache peeks;
    struct native_cursor native;
    struct script_cursor script;
    struct sample_record sample;
    u8 payload[SAMPLE_PAYLOAD_SIZE + SMALLEST_PAGE_SIZE];
};

/* A world begins the sample, may add kernel frames, fills in `start`, walks, and sends. */
SHARED_INLINE void capture_begin(struct capture *capture, const struct thread_key *thread,
                                 u64 thread_pointer)
{
    capture->payload_size = capture->hash = 0;
    capture->sample = (struct sample_record){
        .type = RECORD_SAMPLE,
        .native_status = WALK_COMPLETE,
        .script_status = WALK_COMPLETE,
        .thread = *thread,
        .time = clock_now(),
        .thread_pointer = thread_pointer,
    };
    walk_clock_start(&capture->clock, capture->sample.time);
}

/* For events that come too often to send a stack each time: it is sent once, under this key. */
SHARED_INLINE u64 capture_key(const struct capture *capture)
{
    const struct sample_record *sample = &capture->sample;
    u64 key = hash_mix(capture->hash, sample->thread.start_time + sample->thread.tid);

    key = hash_mix(hash_mix(key, sample->thread.image), sample->flags);
    key = hash_mix(hash_mix(key, sample->context), sample->phase);
    key = hash_mix(key, sample->native_status * WALK_STATUS_COUNT + sample->script_status);
    /* The rest of a deferred stack is not known, so it equals no other. */
    return (sample->native_status == WALK_DEFERRED ? hash_mix(key, sample->time) : key) | 1;
}

/* Where the next `SMALLEST_PAGE_SIZE` bytes or fewer of the payload go. */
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

SHARED_INLINE struct generated_frame *capture_generated_frame(struct capture *capture, u64 index)
{
    opaque(index);
    return &capture->native.generated[index % MAX_NATIVE_FRAMES];
}

SHARED_INLINE struct frame *capture_last_native_frame(struct capture *capture)
{
    return capture_native_frame(capture, capture->sample.native_count - 1);
}

/* No frame of the thread's stack lies at or above this address. glibc and musl put a thread's own
 * data just above its stack. */
SHARED_INLINE u64 capture_stack_top(const struct capture *capture)
{
    return capture->sample.thread_pointer > capture->native.leaf_stack_pointer
               ? capture->sample.thread_pointer
               : capture->start.first_stack_pointer;
}

/* What pthread_self() returns in the thread. */
SHARED_INLINE u64 capture_pthread(const struct capture *capture)
{
    return capture->sample.thread_pointer;
}

/* Each adds its frames to the sample. native_walk() starts from `capture->start`, and script_walk()
 * must come after it. */
int native_walk(struct capture *capture);
int script_walk(struct capture *capture, struct thread_state *thread);

/* The index in the cursor's `mappings` of the one at `address`, or -1 if there is none. */
int native_find_mapping(struct native_cursor *cursor, u64 address);

/* Moves the native registers from `frame`, whose rule is `rule`, to its caller. */
int unwind_step(struct capture *capture, const struct unwind_rule *rule, struct frame *frame);
