/* How a runtime tells of its tasks: coroutines, greenlets or goroutines, which wait on no thread.
 */
#pragma once

#include "base/array.h"
#include "base/buffer.h"
#include "types.h"

#define MAX_TASKS 200000 /* of one runtime, in one reading */

enum task_state {
    TASK_RUNNING,
    TASK_RUNNABLE,
    TASK_BLOCKED,
};

struct task_frame {
    u64 function; /* as for read_function() */
    u64 identity; /* differs for the next function at that address */
    u32 position;
};

struct task {
    u64 id;
    u64 awaited_by; /* the id of a task that is waiting for it now, or 0 */
    enum task_state state;
    struct buffer name;
    ARRAY(struct task_frame) frames; /* from the root on */
    bool is_cut;                     /* it has more frames than these */
    bool is_native;                  /* its frames are those of the last walk() */
};

struct task_sink {
    void (*take)(void *context, const struct task *task);
    /* `pc` is a return address, unless the task has not started. */
    void (*walk)(void *context, u64 pc, u64 stack_pointer, bool has_started);
    void *context;
};

enum task_listing {
    TASKS_NONE, /* the program has no means of making any yet */
    TASKS_ALL,
    TASKS_SOME, /* there were too many, or their list changed as it was read */
};

static inline void task_free(struct task *task)
{
    buffer_free(&task->name);
    array_free(&task->frames);
}
