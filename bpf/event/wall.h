/* Each thread's state, and since when it has been in it. */
#pragma once

#include "track/current_stack.h"
#include "track/sampler.h"
#include "track/target.h"
#include "wall_time.h"

DEFINE_HASH(wall_threads, u64, struct wall_thread, MAX_THREADS);

/* A thread that is new to the map is taken to be running, from now. Null if the map is full. */
SHARED_INLINE struct wall_thread *wall_thread_of(struct task_struct *task)
{
    u64 address = (u64)task;
    struct wall_thread *thread = find_or_add(&wall_threads, &address);

    if (thread && !thread->key.image)
        thread->since = clock_now();
    if (!thread)
        count(untracked_switches, 1);
    return thread;
}
