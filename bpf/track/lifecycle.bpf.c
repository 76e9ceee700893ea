/* Follows the target through fork, exec and exit, and into and out of its container or cgroup. */
#include "track/cost.h"
#include "uprobe/counting.h"
#include "track/target.h"

#define MAX_CGROUP_DEPTH 32

volatile struct membership membership;

/* Images that the tracer assigns at attach have the top bit set. */
static u64 last_image;

/* The threads that uprobes are tied to. */
DEFINE_HASH(probed_threads, u32, u8, MAX_PROCESSES);

static u64 new_image(void)
{
    return __sync_fetch_and_add(&last_image, 1) + 1;
}

static __always_inline void report(struct task_struct *task, enum process_event event, u64 image,
                                   u64 previous_image, u64 lost_mappings)
{
    struct process_record record = {
        .type = RECORD_PROCESS,
        .event = event,
        .pid = task_pid(task),
        .image = image,
        .previous_image = previous_image,
        .cpu_ns = task->se.sum_exec_runtime + task->signal->sum_sched_runtime,
        .lost_mappings = lost_mappings,
    };

    /* A main thread that has ended is added to that sum only once the process has gone. */
    if (event == PROCESS_EXIT && task != task->group_leader)
        record.cpu_ns += task->group_leader->se.sum_exec_runtime;
    BPF_CORE_READ_STR_INTO(&record.comm, task, comm);
    if (!send_record(&record, sizeof(record),
                     event == PROCESS_EXEC || event == PROCESS_JOIN ||
                         settings.features.has_probes))
        count(lost_events, 1);
}

GLOBAL int cgroup_is_in_target(u64 address)
{
    struct cgroup *cgroup = (struct cgroup *)address;

    for (int level = 0; level < MAX_CGROUP_DEPTH && cgroup; level++) {
        if (BPF_CORE_READ(cgroup, kn, id) == membership.cgroup)
            return 1;
        cgroup = BPF_CORE_READ(cgroup, self.parent, cgroup);
    }
    if (cgroup)
        count(too_deep_cgroups, 1);
    return 0;
}

/* In version 1 a child is always where its parent is. In version 2 it can be born elsewhere. */
static __always_inline bool cgroup_decides(void)
{
    return settings.features.cgroup && membership.cgroup && !membership.cgroup_hierarchy;
}

static __always_inline bool is_member(struct task_struct *task)
{
    if (cgroup_decides())
        return cgroup_is_in_target((u64)BPF_CORE_READ(task, cgroups, dfl_cgrp));
    return membership.mount_namespace &&
           BPF_CORE_READ(task, nsproxy, mnt_ns, ns.inum) == membership.mount_namespace;
}

/* Returns its image, or 0. A process in another PID namespace than the tracer sees has no pid. */
static __always_inline u64 follow(struct task_struct *task, u64 flags, u64 stack_pages)
{
    struct process_state process = {
        .image = new_image(), .flags = flags, .stack_pages = stack_pages};
    u32 pid = task_pid(task);

    if (pid && !bpf_map_update_elem(&processes, &pid, &process, BPF_ANY))
        return process.image;
    count(untracked_processes, 1);
    return 0;
}

/* A child has its parent's memory, so the walkers can read it from its first instruction. */
static void inherit_runtimes(u64 parent_image, u64 child_image)
{
    for (u64 runtime = 0; runtime < RUNTIME_COUNT; runtime++) {
        struct runtime_key key = {.image = parent_image, .runtime = runtime};
        const struct runtime_config *config = bpf_map_lookup_elem(&runtime_configs, &key);

        key.image = child_image;
        if (config)
            bpf_map_update_elem(&runtime_configs, &key, config, BPF_ANY);
    }
}

SEC("tp_btf/sched_process_fork")
int BPF_PROG(on_fork, struct task_struct *parent_task, struct task_struct *child_task)
{
    if (child_task->pid != child_task->tgid)
        return 0;

    u32 parent_pid = task_pid(parent_task);
    u32 pid = task_pid(child_task);
    const struct process_state *parent = bpf_map_lookup_elem(&processes, &parent_pid);
    u64 borrows = child_task->mm == parent_task->mm ? PROCESS_BORROWS_MEMORY : 0;
    bool is_followed = parent && (parent->flags & PROCESS_FOLLOW_CHILDREN) && !cgroup_decides();

    if (parent && !borrows)
        count_in(costs, copying_forks, 1);
    if (!is_followed && !is_member(child_task)) {
        if (parent)
            count_in(costs, unfollowed_children, 1);
        if (parent && !borrows)
            count(unfollowed_forks, 1);
        /* The pid may have been a target's, whose entry outlives it for its last ticks. */
        if (bpf_map_lookup_elem(&processes, &pid))
            bpf_map_delete_elem(&processes, &pid);
        return 0;
    }

    u64 start = clock_now();
    u64 image =
        follow(child_task, PROCESS_FOLLOW_CHILDREN | borrows, parent ? parent->stack_pages : 0);

    if (image && !parent)
        report(child_task, PROCESS_JOIN, image, 0, 0);
    if (!image || !parent)
        return 0;
    inherit_runtimes(parent->image, image);
    if (settings.features.vmem) {
        struct thread_state *thread = LOOKUP(threads, target_key(parent_task, parent));

        if (thread)
            thread->mapping_call.child_image = image;
    }
    report(child_task, PROCESS_FORK, image, parent->image, 0);
    cost_charge(COST_LIFECYCLE, start);
    return 0;
}

SEC("tp_btf/cgroup_attach_task")
int BPF_PROG(on_cgroup_move, struct cgroup *cgroup, const char *path, struct task_struct *task,
             bool is_whole_process)
{
    if (!membership.cgroup || cgroup->root->hierarchy_id != (s64)membership.cgroup_hierarchy ||
        !task->mm)
        return 0;

    u32 pid = task_pid(task);
    const struct process_state *process = bpf_map_lookup_elem(&processes, &pid);
    bool is_inside = cgroup_is_in_target((u64)BPF_CORE_READ(cgroup, self.cgroup));
    u64 image = is_inside && !process ? follow(task, PROCESS_FOLLOW_CHILDREN, 0) : 0;

    if (image)
        report(task, PROCESS_JOIN, image, 0, 0);
    if (process && !is_inside && is_whole_process) {
        report(task, PROCESS_EXIT, process->image, 0, process->lost_mappings);
        bpf_map_delete_elem(&processes, &pid);
    }
    return 0;
}

static __always_inline void end_probed_thread(struct task_struct *task)
{
    struct thread_key key;

    if (!settings.features.has_probes || !target_identify(task, &key))
        return;
    shadow_end_thread(&key);
    counting_end_thread();
}

SEC("tp_btf/sched_process_exec")
int BPF_PROG(on_exec, struct task_struct *task)
{
    u32 pid = task_pid(task);
    struct process_state *process = bpf_map_lookup_elem(&processes, &pid);

    /* Entering a mount namespace has no tracepoint, but a fork or an exec follows. */
    u64 image = !process && is_member(task) ? follow(task, PROCESS_FOLLOW_CHILDREN, 0) : 0;

    if (image)
        report(task, PROCESS_EXEC, image, 0, 0);
    if (!process)
        return 0;

    u64 start = clock_now(), previous_image = process->image,
        lost_mappings = process->lost_mappings;

    end_probed_thread(task);
    *process = (struct process_state){.image = new_image(),
                                      .flags = process->flags & PROCESS_FOLLOW_CHILDREN};
    report(task, PROCESS_EXEC, process->image, previous_image, lost_mappings);
    count_in(costs, execs, 1);
    cost_charge(COST_LIFECYCLE, start);
    return 0;
}

SEC("tp_btf/sched_process_exit")
int BPF_PROG(on_exit, struct task_struct *task)
{
    u32 pid = task_pid(task);
    const struct process_state *process = bpf_map_lookup_elem(&processes, &pid);

    if (!process)
        return 0;

    u64 start = clock_now();
    u32 tid = task_tid(task);

    end_probed_thread(task);
    if (task->signal->live.counter == 0)
        report(task, PROCESS_EXIT, process->image, 0, process->lost_mappings);
    else if (settings.features.has_probes && bpf_map_lookup_elem(&probed_threads, &tid))
        report(task, PROCESS_PROBED_THREAD_EXIT, process->image, 0, 0);
    cost_charge(COST_LIFECYCLE, start);
    return 0;
}
