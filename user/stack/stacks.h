/* Stores each stack once, still without names: naming is slow, and is done once for each
 * distinct frame when a profile is wanted. */
#pragma once

#include "stack/called_guests.h"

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
    MARKER_BETWEEN_WINDOWS,
    MARKER_EXEC,
    MARKER_INHERITED,
    MARKER_RUNNING,
};

/* Of a stored script frame. */
#define FRAME_WITHOUT_LINE 0x100
#define FRAME_CALLED_INTERNALLY 0x200
#define FRAME_STANDS_FOR_IMPORT 0x400

/* A frame without what differs between its occurrences. As struct frame, except that a script
 * frame's object is its struct function. */
struct stored_frame {
    u64 object;
    u32 offset;
    u16 kind;
    u16 flags;
};

#define RECENT_FRAMES 2048

/* Most frames of a sample were in the last few too. This spares them several look-ups each. */
struct recent_frame {
    u64 hash; /* of all that the stored frame depends on */
    u32 id;
};

struct stacks {
    enum frame_choice choice;
    const struct files *files;
    struct functions *functions;
    struct table frames;
    struct table all;          /* each is the ids of its frames, from the leaf on */
    u64 unknown_functions;     /* samples with such a frame */
    struct placed_calls calls; /* of the last walks that called guests */
    struct recent_frame recent[RECENT_FRAMES];
};

struct walks {
    const u64 *kernel;
    size_t kernel_count;
    bool is_kernel_cut;
    struct walk native;
    struct walk script;
    size_t compiled_count; /* of the native frames, those that are script frames too */
    bool is_too_deep;      /* these two are set by stacks_intern() */
    bool calls_guests;
};

void stacks_free(struct stacks *stacks);

/* How whole the frames are that the user chose to see. */
enum walk_status stacks_status(const struct stacks *stacks, const struct walks *walks);

/* These return the id of a stack. The second puts script functions, by key and from the leaf on, on
 * top of the frames of `base`, which is a stack's id or TABLE_NONE. */
u32 stacks_intern(struct stacks *stacks, struct walks *walks);
u32 stacks_extend(struct stacks *stacks, const u64 *functions, size_t count, u32 base,
                  enum walk_status status);

/* The frames of `inner` on top of those of `outer`. */
u32 stacks_join(struct stacks *stacks, u32 inner, u32 outer);

u32 stacks_marker(struct stacks *stacks, enum marker marker);

static inline const u32 *stacks_frames(const struct stacks *stacks, u32 id, size_t *count)
{
    const u32 *frames = table_key(&stacks->all, id, count);

    *count /= sizeof(*frames);
    return frames;
}
