/* Targets whose processes come and go: containers, cgroups, pods, names and the whole machine. */
#pragma once

#include "model/model.h"
#include "run/config.h"
#include "target/members.h"

struct selected_container {
    pid_t pid; /* its first process */
    u64 mount_namespace;
};

struct selection {
    struct membership membership;
    ARRAY(struct selected_container) containers;
    struct cgroups cgroups;
    const struct words *names;
    struct origin origin; /* what all the members share */
    char *title;          /* null if the target is none of these */
};

/* These log a failure. After the second, BPF follows the processes that become members. */
bool selection_open(struct selection *selection, const struct run_config *config);
bool selection_apply(const struct selection *selection, struct model *model);

/* Adds the processes that are members now, apart from descendants. */
void selection_list(const struct selection *selection, struct pids *members);

/* The number of a mount namespace that has gone is given to the next. */
void selection_end_container(struct selection *selection, struct kernel *kernel, pid_t first);

void selection_close(struct selection *selection);
