/* One stack of every thread, taken without waking or stopping any. One that is off the CPU is
 * walked from outside, and one that is on it gives its next tick. */
#pragma once

#include "stack/engine.h"
#include "thread_listing.h"

struct thread_snapshot {
    struct thread *thread;
    enum listed_state state;
    bool awaits_lock; /* these two are of its interpreter's */
    bool holds_lock;
    u32 trace; /* TABLE_NONE if it never kept still for long enough */
};

struct snapshot {
    ARRAY(struct thread_snapshot) threads;
};

/* With FRAMES_SCRIPT, a thread that runs no script has its native frames instead if
 * `falls_back`. Logs a failure. */
bool snapshot_take(struct snapshot *snapshot, struct engine *engine, bool falls_back);
