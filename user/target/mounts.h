/* A process's mounts, from /proc/PID/mountinfo. */
#pragma once

#include "base/array.h"
#include "types.h"

#include <sys/types.h>

struct mount {
    dev_t device;
    const char *root; /* what is mounted, as a path in its file system */
    const char *point;
    const char *options; /* the file system's */
};

struct mounts {
    ARRAY(struct mount) all;
    char *text;
};

struct mounts process_mounts(pid_t pid);
void mounts_free(struct mounts *mounts);

/* 0 if it cannot be read. */
u64 process_mount_namespace(pid_t pid);
