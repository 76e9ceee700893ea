/* Shared by the readers of asyncio's tasks and of greenlets, in the main interpreter. */
#pragma once

#include "base/table.h"
#include "runtime/cpython/cpython.h"
#include "runtime/cpython/objects.h"

/* The types that tasks are made of. */
enum task_part {
    PART_OTHER,
    PART_COROUTINE, /* or a generator */
    PART_WRAPPER,   /* awaiting it runs its first field */
    PART_CODE,
    PART_FRAME,
    PART_FUNCTION, /* or a partial call of one */
    PART_METHOD,
    PART_TUPLE,
    PART_CELL,
    PART_INTEGER,
    PART_FUTURE,
    PART_FUTURE_ITERATOR, /* what a coroutine has while it awaits a future */
    PART_GREENLET,
};

struct task_reader {
    struct cpython_heap heap;
    const struct cpython_config *config;
    const struct task_sink *sink;
    u64 interpreter;
    struct table parts; /* by the address of a type */
    struct task task;   /* the one that is being read */
    u64 awaited_future; /* that it is said to wait for, or 0 */
    bool has_moved_on;  /* so its frames may be of two moments, and even of two tasks */
};

static inline u64 task_word(const struct task_reader *reader, u64 address)
{
    return memory_word(reader->heap.memory, address);
}

/* A word of an object, counted from the end of its header. */
static inline u64 task_field(const struct task_reader *reader, u64 object, u64 index)
{
    return task_word(reader, object + reader->heap.layout->object_size + index * sizeof(u64));
}

enum task_part task_part_of(struct task_reader *reader, u64 object);

/* Adds a frame, which is a frame object only before 3.11. False if it is none, or there is no room.
 */
bool task_add_frame(struct task_reader *reader, u64 frame);

/* Adds those of a coroutine and of all that it awaits, and says whether the task runs. False if
 * the coroutine has ended. */
bool task_add_coroutine(struct task_reader *reader, u64 coroutine);

/* These fill in their part of `tasks` once their module is there. False if it is not ready. */
bool asyncio_find(struct task_reader *reader, u64 module, struct cpython_tasks *tasks);
bool greenlets_find(struct task_reader *reader, struct cpython_tasks *tasks);

/* False if some may be missing. */
bool asyncio_read(struct task_reader *reader);
bool greenlets_read(struct task_reader *reader);
