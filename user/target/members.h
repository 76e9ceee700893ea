/* Process trees and cgroups, and the processes that they have when the tracer attaches. */
#pragma once

#include "state.h"
#include "target/mounts.h"
#include "target/process.h"

/* Adds the children of the listed ones, and theirs. */
void members_add_descendants(struct pids *members);
void members_add_cgroup(struct pids *members, const char *folder);

struct cgroup_folder {
    char *folder;
    u64 id;
};

struct cgroups {
    ARRAY(struct cgroup_folder) all;
    u64 hierarchy; /* of all of them; 0 is version 2 */
};

/* Finds a cgroup by its folder, its path in a hierarchy, or a system service's name. Logs a
 * failure. */
bool cgroups_add(struct cgroups *cgroups, const char *path);
bool cgroups_are_removed(const struct cgroups *cgroups);
void cgroups_free(struct cgroups *cgroups);

/* The folder of the pod that has this container, or null. The caller frees it. */
char *cgroup_of_pod(const char *container_id);

/* The systemd unit that the text of /proc/PID/cgroup names, or null. The caller frees it. */
char *cgroup_unit(const char *cgroups);
