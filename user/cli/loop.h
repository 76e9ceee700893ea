/* The one event loop: it reads the ring buffer until the recording should end. */
#pragma once

#include "cli/monitor.h"

enum loop_end {
    LOOP_DURATION,
    LOOP_SIGNAL,
    LOOP_TARGETS_ENDED,
};

/* From here on, Ctrl-C, SIGTERM and a hang-up end the loop, not the tracer. Returns a descriptor
 * for loop_run(), or logs a failure and returns a negative errno. */
int loop_catch_signals(void);

/* A duration of 0 is no limit. `prober` and `monitor` may be null. */
enum loop_end loop_run(struct targets *targets, struct collector *collector, struct prober *prober,
                       struct monitor *monitor, int signal_fd, u64 duration_ns);
