/* The processes that a target already has when the tracer attaches. */
#pragma once

#include "state.h"
#include "target/mounts.h"
#include "target/process.h"

/* Adds the children of the listed ones, and theirs. */
void members_add_descendants(struct pids *members);
void members_add_mount_namespace(struct pids *members, u64 namespace);

/* Finds a cgroup by its folder, its path in a hierarchy, or a system service's name. Returns the
 * folder, which the caller frees, or logs a failure and returns null. */
char *cgroup_find(const char *path, struct membership *membership);
void members_add_cgroup(struct pids *members, const char *folder);
