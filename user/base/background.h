/* Long work that is repeated on another thread, one piece at a time, with a rest after each. */
#pragma once

#include "types.h"

#include <pthread.h>
#include <stdatomic.h>

/* A zeroed one, with `share` set, is at rest. */
struct background {
    u32 share;                /* the work takes one part in this many of a CPU */
    atomic_bool is_cancelled; /* the work should look at this, and end early */
    bool is_running;          /* until the piece has been collected */
    u64 rested_at;            /* when the next may start */

    void (*work)(void *context);
    void *context;
    pthread_t thread;
    atomic_bool is_done;
};

/* False if no thread could be started. */
bool background_start(struct background *background, void (*work)(void *context), void *context);

/* True once for each piece, when it has ended. All that it wrote can then be read. */
bool background_collect(struct background *background, bool waits);
