/* Follows the target through fork, exec and exit, and into and out of its container or cgroup.
 * Every run loads these. They are raw tracepoints, as typed ones make libbpf read all the kernel's
 * types. */
#include "track/cost.h"
#include "uprobe/counting.h"
#include "track/membership.h"

/* Images that the tracer assigns at attach have the top bit set. */
static u64 last_image;

/* The threads that uprobes are tied to. */
DEFINE_HASH(probed_threads, u32, u8, MAX_PROCESSES);

static u64 new_image(void)
{
    return __sync_fetch_and_add(&last_image, 1) + 1;
}

GLOBAL int report_process(u64 task_address, struct process_record *record)
{
    NOT_NULL(record);

    struct task_struct *task = (struct task_struct *)task_address;
    struct task_struct *leader = BPF_CORE_READ(task, group_leader);
    bool is_exit = record->event == PROCESS_EXIT;

    record->type = RECORD_PROCESS;
    record->pid = task_pid_by_address(task);
    record->parent = is_exit ? task_pid_by_address(BPF_CORE_READ(task, real_parent)) : 0;
    record->cpu_ns =
        BPF_CORE_READ(task, se.sum_exec_runtime) + BPF_CORE_READ(task, signal, sum_sched_runtime);
    /* A main thread that has ended is added to that sum only once the process has gone. */
    if (is_exit && task != leader)
        record->cpu_ns += BPF_CORE_READ(leader, se.sum_exec_runtime);
    BPF_CORE_READ_STR_INTO(&record->comm, task, comm);
    if (!send_record(record, sizeof(*record),
                     record->event == PROCESS_EXEC || record->event == PROCESS_JOIN ||
                         record->has_moved || settings.features.has_probes))
        count(lost_events, 1);
    return 0;
}

#define REPORT(task, ...) report_process((u64)(task), &(struct process_record){__VA_ARGS__})

static __always_inline bool is_main_thread(struct task_struct *task)
{
    return BPF_CORE_READ(task, group_leader) == task;
}

static __always_inline u64 cgroups_of(struct task_struct *task)
{
    return (u64)BPF_CORE_READ(task, cgroups);
}

/* A process outside the tracer's PID namespace has no pid. Only a cgroup's is missed. */
static __always_inline bool is_member(struct task_struct *task)
{
    return settings.features.members && membership.test &&
           (cgroup_decides() || task_pid_by_address(task)) &&
           task_is_member((u64)BPF_CORE_READ(task, group_leader));
}

/* Returns its image, or 0. */
GLOBAL u64 follow_process(u64 task_address, u64 flags, u64 stack_pages)
{
    struct task_struct *task = (struct task_struct *)task_address;
    struct process_state process = {.image = new_image(),
                                    .flags = flags,
                                    .stack_pages = stack_pages,
                                    .cgroups = cgroups_of(task)};
    u32 pid = task_pid_by_address(task);

    if (pid && !bpf_map_update_elem(&processes, &pid, &process, BPF_ANY))
        return process.image;
    count(untracked_processes, 1);
    return 0;
}

static __always_inline void admit(struct task_struct *task, enum process_event event)
{
    u64 image = follow_process((u64)task, membership.process_flags, 0);

    if (image)
        REPORT(task, .event = event, .image = image);
}

static __always_inline void dismiss(struct task_struct *task, const struct process_state *process)
{
    u32 pid = task_pid_by_address(task);

    REPORT(task, .event = PROCESS_EXIT, .has_left = true, .image = process->image,
           .lost_mappings = process->lost_mappings);
    bpf_map_delete_elem(&processes, &pid);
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

SEC("raw_tp/sched_process_fork")
int BPF_PROG(on_fork, void *current, struct task_struct *child_task)
{
    struct task_struct *parent_task = bpf_get_current_task_btf();

    if (!is_main_thread(child_task))
        return 0;

    u32 parent_pid = task_pid(parent_task);
    u32 pid = task_pid_by_address(child_task);
    const struct process_state *parent = bpf_map_lookup_elem(&processes, &parent_pid);
    u64 borrows = BPF_CORE_READ(child_task, mm) == parent_task->mm ? PROCESS_BORROWS_MEMORY : 0;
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
    u64 flags = is_followed ? PROCESS_FOLLOW_CHILDREN : membership.process_flags;
    u64 image = follow_process((u64)child_task, flags | borrows, parent ? parent->stack_pages : 0);

    if (image && !parent)
        REPORT(child_task, .event = PROCESS_JOIN, .image = image);
    if (!image || !parent)
        return 0;
    inherit_runtimes(parent->image, image);
    if (settings.features.vmem) {
        struct thread_state *thread = LOOKUP(threads, target_key(parent_task, parent));

        if (thread)
            thread->mapping_call.child_image = image;
    }
    REPORT(child_task, .event = PROCESS_FORK, .image = image, .previous_image = parent->image,
           .has_moved = cgroups_of(child_task) != (parent->cgroups ?: cgroups_of(parent_task)));
    cost_charge(COST_LIFECYCLE, start);
    return 0;
}

SEC("raw_tp/cgroup_attach_task")
int BPF_PROG(on_cgroup_move, struct cgroup *cgroup, const char *path, struct task_struct *task,
             bool is_whole_process)
{
    if (membership.test != MEMBER_BY_CGROUP ||
        BPF_CORE_READ(cgroup, root, hierarchy_id) != (s64)membership.cgroup_hierarchy ||
        !BPF_CORE_READ(task, mm))
        return 0;

    u32 pid = task_pid_by_address(task);
    const struct process_state *process = bpf_map_lookup_elem(&processes, &pid);
    bool is_inside = cgroup_is_in_target((u64)BPF_CORE_READ(cgroup, self.cgroup));

    if (is_inside && !process)
        admit(task, PROCESS_JOIN);
    if (process && !is_inside && is_whole_process)
        dismiss(task, process);
    return 0;
}

/* A server may name its workers after the fork. The name that an exec gives is left to on_exec. */
SEC("raw_tp/task_rename")
int BPF_PROG(on_rename, struct task_struct *task, const char *name)
{
    u32 pid = task_pid_by_address(task);

    if (name_decides() && pid && is_main_thread(task) && !task_is_in_exec(task) &&
        !bpf_map_lookup_elem(&processes, &pid) && name_is_wanted((u64)name))
        admit(task, PROCESS_JOIN);
    return 0;
}

static __always_inline void end_probed_thread(void)
{
    struct thread_key key;

    if (!settings.features.has_probes || !target_identify(bpf_get_current_task_btf(), &key))
        return;
    shadow_end_thread(&key);
    counting_end_thread();
}

SEC("raw_tp/sched_process_exec")
int BPF_PROG(on_exec, struct task_struct *task)
{
    u32 pid = task_pid(bpf_get_current_task_btf());
    struct process_state *process = bpf_map_lookup_elem(&processes, &pid);

    /* Entering a mount namespace has no tracepoint, but a fork or an exec follows. */
    if (!process && is_member(task))
        admit(task, PROCESS_EXEC);
    if (!process)
        return 0;

    u64 start = clock_now(), previous_image = process->image,
        lost_mappings = process->lost_mappings, cgroups = cgroups_of(task);
    bool has_moved = process->cgroups && process->cgroups != cgroups;

    end_probed_thread();
    if (name_decides() && !(process->flags & PROCESS_FOLLOW_CHILDREN) && !is_member(task)) {
        dismiss(task, process);
        return 0;
    }
    *process = (struct process_state){.image = new_image(),
                                      .flags = process->flags & PROCESS_FOLLOW_CHILDREN,
                                      .cgroups = cgroups};
    REPORT(task, .event = PROCESS_EXEC, .image = process->image, .previous_image = previous_image,
           .lost_mappings = lost_mappings, .has_moved = has_moved);
    count_in(costs, execs, 1);
    cost_charge(COST_LIFECYCLE, start);
    return 0;
}

SEC("raw_tp/sched_process_exit")
int BPF_PROG(on_exit, struct task_struct *task)
{
    struct task_struct *current = bpf_get_current_task_btf();
    u32 pid = task_pid(current);
    const struct process_state *process = bpf_map_lookup_elem(&processes, &pid);

    if (!process)
        return 0;

    u64 start = clock_now();
    u32 tid = task_tid(current);

    end_probed_thread();
    if (current->signal->live.counter == 0)
        REPORT(task, .event = PROCESS_EXIT, .image = process->image,
               .lost_mappings = process->lost_mappings);
    else if (settings.features.has_probes && bpf_map_lookup_elem(&probed_threads, &tid))
        REPORT(task, .event = PROCESS_PROBED_THREAD_EXIT, .image = process->image);
    cost_charge(COST_LIFECYCLE, start);
    return 0;
}
