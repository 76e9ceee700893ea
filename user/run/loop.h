/* The one event loop: it reads the ring buffer until the recording should end. */
#pragma once

#include "run/recording.h"

#include <poll.h>

/* More work for the loop. `poll` is called after each drain, and may set what else to wait for. It
 * returns how soon to call it again, or LOOP_QUIT. */
struct loop_task {
    u64 (*poll)(void *context, struct pollfd *wait); /* null for none */
    void *context;
};

enum loop_end loop_run(struct recording *recording, struct loop_task task);
