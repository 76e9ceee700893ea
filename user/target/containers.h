/* The containers that are running. They are found from their processes and their engines' files:
 * no engine is asked, and nothing inside a container is believed. */
#pragma once

#include "base/table.h"

#include <sys/types.h>

struct container {
    char *id;
    char *name; /* the engine's, else the start of the id */
    pid_t pid;  /* its first process */
    u64 mount_namespace;
};

struct containers {
    ARRAY(struct container) all;
    u64 listed_at;
    struct table names; /* that were handed out */
};

/* By name, id, or the start of an id. Logs the candidates and returns null unless there is just
 * one. The result lasts until the next call. */
const struct container *containers_find(struct containers *containers, const char *wanted);

/* The name of the container that a process is in, or null. It lasts as long as `containers`. */
const char *containers_name_for(struct containers *containers, pid_t pid);

void containers_free(struct containers *containers);
