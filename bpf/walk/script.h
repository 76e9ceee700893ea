/* What a runtime's walker may use, and what it must provide.
 *
 * NAME_begin() finds the current thread's innermost script frame, and NAME_next() is then called
 * until it returns something other than WALK_CONTINUE. Each call does a bounded piece of work,
 * which need not add a frame. */
#pragma once

#include "walk/capture.h"

#define DECLARE_WALKER(name)                                                                       \
    int name##_begin(struct capture *capture, const struct runtime_config *config);                \
    int name##_next(struct capture *capture, const struct runtime_config *config);
FOR_EACH_WALKED_RUNTIME(DECLARE_WALKER)

/* Moves the native registers from the last native frame, which is in generated code, to its caller.
 * WALK_NOT_FOUND says that the code is not the runtime's. */
#define DECLARE_STEP(name)                                                                         \
    int name##_step(struct capture *capture, const struct runtime_config *config);
FOR_EACH_COMPILING_RUNTIME(DECLARE_STEP)

/* For a walker's own state and its config, which must fit the room that a capture has for them. */
#define DEFINE_WALKER_TYPES(walker_type, config_type)                                              \
    _Static_assert(sizeof(walker_type) <= sizeof(((struct script_cursor *)0)->state),              \
                   "too large");                                                                   \
    _Static_assert(sizeof(config_type) <= sizeof(((struct runtime_config *)0)->words),             \
                   "too large");                                                                   \
    SHARED_INLINE walker_type *walker_of(struct capture *capture)                                  \
    {                                                                                              \
        return (walker_type *)capture->script.state;                                               \
    }                                                                                              \
    SHARED_INLINE const config_type *config_of(const struct runtime_config *config)                \
    {                                                                                              \
        return (const config_type *)config->words;                                                 \
    }

/* A search among the runtime's threads leaves notes for later walks. */
enum search_fact {
    SEARCH_FOUND,    /* the address of a thread's state */
    SEARCH_STOPPED,  /* where the thread's last search ran out of time */
    SEARCH_EXCLUDED, /* the newest serial number that cannot be the thread's */
};

/* `list` tells a runtime's lists of threads apart. */
SHARED_INLINE u64 search_topic(enum search_fact fact, u64 list, u64 thread_pointer)
{
    return hash_mix(hash_mix(list, fact), thread_pointer);
}

/* A value has 48 bits. What is recalled may be out of date, and is 0 if it has been forgotten. */
int search_note(struct capture *capture, u64 topic, u64 value);
u64 search_recall(struct capture *capture, u64 topic);

/* Adds a frame further out than those so far. */
SHARED_INLINE enum walk_status script_add_frame(struct capture *capture, u64 key, u32 position)
{
    /* The walk is then only for the labels. */
    if (!walk_settings()->features.script_frames)
        return WALK_COMPLETE;
    if (capture->sample.script_count == MAX_SCRIPT_FRAMES)
        return WALK_TRUNCATED;
    capture_add_frame(capture, FRAME_SCRIPT, key, position)->runtime = capture->script.runtime;
    capture->sample.script_count++;
    return WALK_CONTINUE;
}

/* For a step: turns the last native frame into a function's. */
SHARED_INLINE void script_name_native_frame(struct capture *capture, u64 key, u32 position)
{
    struct frame *frame = capture_last_native_frame(capture);

    frame->kind = FRAME_SCRIPT;
    frame->flags &= ~FRAME_GUESSED;
    frame->runtime = capture->script.runtime;
    frame->object = key;
    frame->offset = position;
    capture->hash = hash_mix(capture->hash, key + position);
}

/* The sample must have a script frame. */
SHARED_INLINE struct frame *script_last_frame(struct capture *capture)
{
    return capture_native_frame(capture,
                                capture->sample.native_count + capture->sample.script_count - 1);
}

/* Takes back the frames that were added since the sample had `count`. */
SHARED_INLINE void script_rewind(struct capture *capture, u16 count)
{
    capture->payload_size -= (capture->sample.script_count - count) * sizeof(struct frame);
    capture->sample.script_count = count;
}

/* Says that the last frame was called from native code, whose frame holds `stack_address`. */
int script_mark_entry(struct capture *capture, u64 stack_address, u32 flags);

/* Where a frame belongs that was pushed at `pushed_at`, in a context that was last entered at
 * `entered_at` (or 0). A context that has moved since has no native frames from before that. */
SHARED_INLINE u64 script_place(const struct capture *capture, u64 pushed_at, u64 entered_at)
{
    const u64 largest_stack = 8 << 20;
    u64 span = entered_at - capture->native.leaf_stack_pointer;

    return span < largest_stack && pushed_at - capture->native.leaf_stack_pointer > span
               ? entered_at
               : pushed_at;
}

/* A function's key comes from its address and from a check value that differs for the next
 * function that is allocated there. */
SHARED_INLINE u64 script_function_key(const struct capture *capture, u64 address, u64 check)
{
    return hash_mix(hash_mix(hash_mix(capture->sample.thread.image, 0), address), check) | 1;
}

/* Text is hashed by the word, so this much must be there to read, whatever its length. */
struct text_block {
    u64 words[64];
};

u64 text_hash(u64 hash, const struct text_block *text, u64 length);

int function_was_sent(u64 key);
int function_mark_sent(u64 key);

/* The recent keys are few and near, where a look-up among all of them misses the cache. */
SHARED_INLINE bool function_is_known(struct script_cursor *cursor, u64 key)
{
    u64 *recent = &cursor->recent_functions[(key >> 8) % RECENT_FUNCTIONS];

    if (*recent != key && function_was_sent(key))
        *recent = key;
    return *recent == key;
}

/* For a key that is not known, a walker adds the memory that names the function, and sends. */
int function_add_memory(struct script_cursor *cursor, u64 address, u64 size);
int function_add_facts(struct script_cursor *cursor); /* those in the cursor */
int function_send(struct capture *capture, u64 key, u64 address);

/* Wakes the tracer with the next record, as naming needs more than was added. */
SHARED_INLINE void function_needs_process(struct script_cursor *cursor)
{
    cursor->function_is_partial = true;
}

/* For a name that the runtime's user half can tell from `address` alone. Returns its key. */
u64 label_send(const struct thread_key *thread, u32 runtime, u64 address);

struct text_label {
    struct function_record record;
    struct memory_piece piece;
    struct text_block text;
};

/* For a name that is the C string at `address`. Returns its key, or 0 if it cannot be read. */
u64 label_send_text(const struct thread_key *thread, u32 runtime, u64 address,
                    struct text_label *scratch);
