/* Counts stacks as they arrive, still without names: naming is slow, and is done once for each
 * distinct frame when a profile is wanted. */
#pragma once

#include "collect/functions.h"
#include "collect/merge.h"

enum frame_choice {
    FRAMES_MIXED,
    FRAMES_SCRIPT,
    FRAMES_NATIVE,
};

enum marker {
    MARKER_TRUNCATED,
    MARKER_UNWIND_FAILED,
    MARKER_UNKNOWN_FUNCTION,
    MARKER_NO_SCRIPT,
    MARKER_NO_STACK,
};

/* A frame without what differs between its occurrences. As struct frame, except that a script
 * frame's object is its struct function. */
struct stored_frame {
    u64 object;
    u32 offset;
    u16 kind;
    u16 flags;
};

/* The key of a stack: its thread, then its frames from the leaf on. */
struct stored_stack {
    u32 thread;
    u32 frames[];
};

struct stacks {
    enum frame_choice choice;
    const struct files *files;
    const struct functions *functions;
    struct table frames;
    struct table counts;
    u64 unknown_functions; /* samples with such a frame */
};

struct walks {
    const u64 *kernel;
    size_t kernel_count;
    struct walk native;
    struct walk script;
};

void stacks_init(struct stacks *stacks, enum frame_choice choice, const struct files *files,
                 const struct functions *functions);
void stacks_free(struct stacks *stacks);

/* How whole the frames are that the user chose to see. */
enum walk_status stacks_status(const struct stacks *stacks, const struct walks *walks);

/* Returns the stack's id in `counts`, whose value is a u64 for the caller to raise. */
u32 stacks_intern(struct stacks *stacks, u32 thread, struct walks *walks);
