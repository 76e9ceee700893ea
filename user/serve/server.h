/* The HTTP server: a child of the tracer with no privilege, which knows only what it is sent. */
#pragma once

#include "profile/profile.h"
#include "serve/access.h"

/* Events go by their index in these arrays. libevent has a `struct event` of its own. */
struct server_settings {
    struct access access;
    const struct grouping *grouping;
    const char *const *event_names;
    const bool *is_recorded;
    u32 event_count;
};

struct server_process {
    pid_t pid;
    int channel; /* see channel.h */
};

/* Call it before BPF is loaded, with signals caught. Logs a failure and returns false. */
bool server_start(struct server_process *process, struct server_settings settings);

/* Gives it a moment to send its last answers. */
void server_stop(struct server_process *process);
