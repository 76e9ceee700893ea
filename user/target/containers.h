/* The containers that are running. They are found from their processes and their engines' files:
 * no engine is asked, and nothing inside a container is believed. */
#pragma once

#include "base/buffer.h"
#include "base/origin.h"
#include "base/table.h"

#include <sys/types.h>

struct container {
    char *id;
    struct origin origin; /* its name is the engine's, else the start of the id */
    pid_t pid;            /* its first process */
    u64 mount_namespace;
};

struct containers {
    ARRAY(struct container) all;
    bool was_listed;
};

/* Looks at every process, the first time only. */
void containers_list(struct containers *containers);

/* By name, id, or the start of an id. Logs the candidates and returns null unless there is just
 * one. */
const struct container *containers_find(struct containers *containers, const char *wanted);

/* The container that a process is in, or null. The result lasts until the next call. */
const struct container *containers_around(struct containers *containers, pid_t pid);

void containers_free(struct containers *containers);

/* For an error that lists what may have been meant: the first few, and how many more there are. */
struct name_list {
    struct buffer text;
    size_t count;
};

void name_list_add(struct name_list *list, const char *name);
const char *name_list_text(struct name_list *list);
