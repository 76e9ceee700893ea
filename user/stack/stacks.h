/* Counts stacks as they arrive, still without names: naming is slow, and is done once for each
 * distinct frame when a profile is wanted. */
#pragma once

#include "model/functions.h"
#include "stack/merge.h"

enum frame_choice {
    FRAMES_MIXED,
    FRAMES_SCRIPT,
    FRAMES_NATIVE,
};

enum marker {
    MARKER_TRUNCATED,
    MARKER_UNWIND_FAILED,
    MARKER_UNKNOWN_FUNCTION,
    MARKER_UNKNOWN_SCRIPT,
    MARKER_NO_SCRIPT,
    MARKER_NO_STACK,
    MARKER_WAKING,
    MARKER_UNKNOWN_STACK,
    MARKER_BEFORE_ATTACH,
    MARKER_NOT_SAMPLED,
    MARKER_EXEC,
    MARKER_INHERITED,
};

/* A frame without what differs between its occurrences. As struct frame, except that a script
 * frame's object is its struct function. */
struct stored_frame {
    u64 object;
    u32 offset;
    u16 kind;
    u16 flags;
};

/* Where a stack was seen. A label is the id of a struct function plus one, or 0. */
struct stack_place {
    u32 thread;
    u32 context;
    u32 phase;
    u16 category; /* of mappings: its id plus one */
    u16 state;    /* an enum wall_state plus one */
};

/* The key of a stack. */
struct stored_stack {
    struct stack_place place;
    u32 frames[]; /* from the leaf on */
};

/* Each event has its own. */
enum stack_value {
    VALUE_SAMPLES,
    VALUE_CALLS,
    VALUE_ELAPSED,
    VALUE_FIRST_TALLY, /* enum tally_value follows */
    VALUE_WALL = VALUE_FIRST_TALLY + TALLY_COUNT,
    VALUE_RESERVED,
    VALUE_COMMITTED,
    VALUE_PEAK_RESERVED,
    VALUE_PEAK_COMMITTED,
    VALUE_COUNT,
};

struct keyed_stack {
    u32 id;
    u8 idle_sweeps;
};

struct stacks {
    enum frame_choice choice;
    const struct files *files;
    struct functions *functions;
    struct table frames;
    struct table counts;
    struct table by_key;   /* from the key of a sample to a struct keyed_stack */
    u64 unknown_functions; /* samples with such a frame */
    u64 unknown_stacks;
};

struct walks {
    const u64 *kernel;
    size_t kernel_count;
    bool is_kernel_cut;
    struct walk native;
    struct walk script;
    size_t compiled_count; /* of the native frames, those that are script frames too */
    bool is_too_deep;      /* set by stacks_intern() */
};

/* Each stack has room for the values below `value_count`. */
void stacks_init(struct stacks *stacks, enum frame_choice choice, enum stack_value value_count,
                 const struct files *files, struct functions *functions);
void stacks_free(struct stacks *stacks);

/* How whole the frames are that the user chose to see. */
enum walk_status stacks_status(const struct stacks *stacks, const struct walks *walks);

struct stack_place stacks_place(const struct stacks *stacks, u32 thread, u64 context_key,
                                u64 phase_key);

/* These return the id of a stack in `counts`. The second puts script functions, by key and from the
 * leaf on, on top of the frames of `base`, which is a stack's id or TABLE_NONE. */
u32 stacks_intern(struct stacks *stacks, struct stack_place place, struct walks *walks);
u32 stacks_extend(struct stacks *stacks, struct stack_place place, const u64 *functions,
                  size_t count, u32 base, enum walk_status status);

u32 stacks_marker(struct stacks *stacks, struct stack_place place, enum marker marker);
bool stacks_is_marker(const struct stacks *stacks, u32 id, enum marker marker);

/* The stack that was sent under a key. If none was, the thread's [unknown stack]. */
u32 stacks_by_key(struct stacks *stacks, u64 key, u32 thread);

/* Indexed by enum stack_value. */
static inline u64 *stacks_values(const struct stacks *stacks, u32 id)
{
    return table_value(&stacks->counts, id);
}

static inline const struct stored_stack *stacks_get(const struct stacks *stacks, u32 id,
                                                    size_t *frame_count)
{
    const struct stored_stack *stack = table_key(&stacks->counts, id, frame_count);

    *frame_count = (*frame_count - sizeof(*stack)) / sizeof(u32);
    return stack;
}
