#include "track/membership.h"

#define MAX_CGROUP_DEPTH 32

volatile struct membership membership;

/* The ids of the target's cgroups or mount namespaces, whichever `membership.test` asks for. */
DEFINE_HASH(member_ids, u64, u8, MAX_TARGET_NAMES);
DEFINE_HASH(member_names, struct member_name, u8, MAX_TARGET_NAMES);

GLOBAL int cgroup_is_in_target(u64 cgroup_address)
{
    struct cgroup *cgroup = (struct cgroup *)cgroup_address;

    for (int level = 0; level < MAX_CGROUP_DEPTH && cgroup; level++) {
        if (LOOKUP(member_ids, BPF_CORE_READ(cgroup, kn, id)))
            return 1;
        cgroup = BPF_CORE_READ(cgroup, self.parent, cgroup);
    }
    if (cgroup)
        count(too_deep_cgroups, 1);
    return 0;
}

GLOBAL int name_is_wanted(u64 name_address)
{
    struct member_name name = {0};

    bpf_probe_read_kernel_str(name.text, sizeof(name.text), (const void *)name_address);
    return bpf_map_lookup_elem(&member_names, &name) != NULL;
}

GLOBAL int task_is_member(u64 task_address)
{
    struct task_struct *task = (struct task_struct *)task_address;

    if (cgroup_decides())
        return cgroup_is_in_target((u64)BPF_CORE_READ(task, cgroups, dfl_cgrp));
    if (name_decides())
        return name_is_wanted(task_address + bpf_core_field_offset(task->comm)) ||
               name_is_wanted((u64)BPF_CORE_READ(task, mm, exe_file, f_path.dentry, d_name.name));
    if (membership.test == MEMBER_BY_MOUNT_NAMESPACE)
        return LOOKUP(member_ids, BPF_CORE_READ(task, nsproxy, mnt_ns, ns.inum)) != NULL;
    return membership.test == MEMBER_ALWAYS;
}
