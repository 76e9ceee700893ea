/* The privileged half of `tracer serve`: it sends slices and metrics to the server, and never waits
 * for it. */
#pragma once

#include "run/loop.h"
#include "run/recording.h"
#include "serve/server.h"

struct feed {
    struct recording *recording;
    struct server_process server;
    struct buffer unsent;
    u64 next_slice_ns; /* the earliest */
    u64 metrics_read_ns;
    bool is_slice_wanted;
    bool has_failed;
};

/* Starts the server. Logs a failure and returns false. */
bool feed_open(struct feed *feed, const struct options *options);

struct loop_task feed_start(struct feed *feed, struct recording *recording);

/* For when recording has stopped. Sends the last slice, and returns an exit status. */
int feed_finish(struct feed *feed);
