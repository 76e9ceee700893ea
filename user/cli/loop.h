/* The one event loop: it reads the ring buffer until the recording should end. */
#pragma once

#include "cli/recording.h"

#include <poll.h>

enum loop_end {
    LOOP_DURATION,
    LOOP_SIGNAL,
    LOOP_TARGETS_ENDED,
};

/* More work for the loop. `poll` is called after each drain, and may set what else to wait for. It
 * returns how soon to call it again, or LOOP_QUIT. */
#define LOOP_QUIT UINT64_MAX

struct loop_task {
    u64 (*poll)(void *context, struct pollfd *wait); /* null for none */
    void *context;
};

/* From here on, Ctrl-C, SIGTERM and a hang-up end the loop, not the tracer. Returns a descriptor
 * for loop_run(), or logs a failure and returns a negative errno. */
int loop_catch_signals(void);

enum loop_end loop_run(struct recording *recording, struct loop_task task);
