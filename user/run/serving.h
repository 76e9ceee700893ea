/* The privileged half of `tracer serve`: it sends slices and metrics to the server, and never waits
 * for it. */
#pragma once

#include "run/loop.h"
#include "run/recording.h"
#include "serve/server.h"

struct serving {
    struct recording *recording;
    struct server_process server;
    struct buffer unsent;
    u64 next_slice_ns; /* the earliest */
    u64 metrics_read_ns;
    bool is_slice_wanted;
    bool has_failed;
};

/* Starts the server. Logs a failure and returns false. */
bool serving_open(struct serving *serving, const struct run_config *config);

struct loop_task serving_start(struct serving *serving, struct recording *recording);

/* For when recording has stopped. Sends the last slice, and returns an exit status. */
int serving_finish(struct serving *serving);
