/* Whether a process is the target's by what it is or where it runs, whoever its parent is. */
#pragma once

#include "track/target.h"

extern volatile struct membership membership;

int cgroup_is_in_target(u64 cgroup_address);
int task_is_member(u64 task_address);

/* `name_address` is that of a text in the kernel. */
int name_is_wanted(u64 name_address);

/* Whether a new child must be tested for its cgroup. With cgroup v1 a child always starts where its
 * parent is, but with v2 it can be born elsewhere. */
SHARED_INLINE bool cgroup_decides(void)
{
    return settings.features.cgroup && membership.test == MEMBER_BY_CGROUP &&
           !membership.cgroup_hierarchy;
}

SHARED_INLINE bool name_decides(void)
{
    return settings.features.names && membership.test == MEMBER_BY_NAME;
}
