/* An await stack. Each coroutine has the one that it awaits on its own stack of values. */
#include "runtime/cpython/tasks.h"

#define REFERENCE_TAGS 3ULL
#define MAX_STACK_SLOTS 256
#define MAX_WRAPPERS 4

/* In a frame object, before 3.11. */
#define OLD_FRAME_VALUES 64
#define OLD_FRAME_STATE 108 /* in 3.10 */
#define OLD_CODE_STACK_SIZE 32

#define STATE_BEFORE_FRAME 5

enum progress {
    CREATED,
    SUSPENDED,
    EXECUTING,
    ENDED,
};

struct coroutine {
    u64 frame;
    enum progress progress;
};

static enum progress progress_of(const struct task_reader *reader, u64 frame)
{
    /* The states of a suspended frame lie between these two. */
    static const s8 created[] = {[10] = -2, [11] = -2, [12] = -2, [13] = -3, [14] = -3, [15] = 0};
    const s8 executing_from_3_15 = 4;
    u8 minor = reader->heap.layout->minor;

    if (minor < 10 && !cpython_stack_top(&reader->heap, frame, 0))
        return EXECUTING;
    if (minor < 10)
        return (s32)task_word(reader, frame + reader->config->offsets.frame_instruction) < 0
                   ? CREATED
                   : SUSPENDED;

    s8 state = (s8)memory_u16(reader->heap.memory,
                              minor == 10 ? frame + OLD_FRAME_STATE : frame - STATE_BEFORE_FRAME);
    s8 executing = (s8)(minor >= 15 ? executing_from_3_15 : 0);

    return state == created[minor] ? CREATED
           : state < executing     ? SUSPENDED
           : state == executing    ? EXECUTING
                                   : ENDED;
}

static struct coroutine read_coroutine(struct task_reader *reader, u64 object)
{
    for (int i = 0; i < MAX_WRAPPERS && task_part_of(reader, object) == PART_WRAPPER; i++)
        object = task_field(reader, object, 0);
    if (task_part_of(reader, object) != PART_COROUTINE)
        return (struct coroutine){0, ENDED};

    u64 frame = object + reader->config->tasks.coroutine_frame;

    if (reader->config->offsets.frames == CPYTHON_FRAME_OBJECTS)
        frame = task_word(reader, frame);
    return (struct coroutine){frame, frame ? progress_of(reader, frame) : ENDED};
}

/* The native call between two frames has a frame of its own, from 3.12. */
static bool is_called_by(const struct task_reader *reader, u64 frame, u64 caller)
{
    const struct cpython_offsets *offsets = &reader->config->offsets;
    u64 previous = task_word(reader, frame + offsets->frame_previous);

    return previous == caller || (offsets->frames == CPYTHON_ENTRY_FRAMES &&
                                  task_word(reader, previous + offsets->frame_previous) == caller);
}

static struct coroutine find_awaited(struct task_reader *reader, struct coroutine caller)
{
    const struct cpython_offsets *offsets = &reader->config->offsets;
    const struct memory *memory = reader->heap.memory;
    bool is_object = offsets->frames == CPYTHON_FRAME_OBJECTS;
    u64 code = reader->task.frames.items[reader->task.frames.count - 1].function;
    u64 locals = cpython_first_local(reader->heap.layout, caller.frame);
    /* The sizes of the stack and of the locals lie on each side of the first line. */
    u64 bottom =
        is_object ? task_word(reader, caller.frame + OLD_FRAME_VALUES)
                  : locals + sizeof(u64) * memory_u32(memory, code + offsets->code_first_line + 4);
    u64 size =
        memory_u32(memory, code + (is_object ? OLD_CODE_STACK_SIZE : offsets->code_first_line - 4));
    u64 top = bottom + sizeof(u64) * MIN(size, MAX_STACK_SLOTS);

    /* A running frame does not note its top. From 3.15 a second slot follows what is awaited. */
    if (caller.progress == SUSPENDED) {
        top = MIN(top, cpython_stack_top(&reader->heap, caller.frame, locals));
        bottom = MAX(bottom, top - sizeof(u64) * (reader->heap.layout->minor >= 15 ? 2 : 1));
    }
    for (u64 slot = bottom; caller.progress != CREATED && slot < top; slot += sizeof(u64)) {
        u64 value = task_word(reader, slot) & ~REFERENCE_TAGS;
        struct coroutine found = read_coroutine(reader, value);

        if (caller.progress == SUSPENDED)
            reader->has_moved_on |=
                task_part_of(reader, value) == PART_FUTURE_ITERATOR
                    ? task_field(reader, value, 0) != reader->awaited_future
                    : task_part_of(reader, value) == PART_COROUTINE && found.progress != SUSPENDED;
        if (found.progress == caller.progress &&
            (found.progress == SUSPENDED || is_called_by(reader, found.frame, caller.frame)))
            return found;
    }
    return (struct coroutine){0, ENDED};
}

bool task_add_coroutine(struct task_reader *reader, u64 coroutine)
{
    struct coroutine at = read_coroutine(reader, coroutine);

    /* One that was compiled, as by Cython, has no frames. */
    if (!at.frame && task_part_of(reader, coroutine) == PART_OTHER)
        return coroutine;
    if (at.progress == ENDED)
        return false;
    if (at.progress == EXECUTING)
        reader->task.state = TASK_RUNNING;
    while (at.progress != ENDED && task_add_frame(reader, at.frame))
        at = find_awaited(reader, at);
    return true;
}
