/* Follows the target through fork, exec and exit. */
#include "core/shadow.h"
#include "core/target.h"

/* Images that the tracer assigns at attach have the top bit set. */
static u64 last_image;

/* The threads that uprobes are tied to. */
DEFINE_HASH(probed_threads, u32, u8, MAX_PROCESSES);

static u64 new_image(void)
{
    return __sync_fetch_and_add(&last_image, 1) + 1;
}

static void report(enum process_event event, u32 pid, u64 image, u64 previous_image,
                   u64 lost_mappings)
{
    struct task_struct *task = bpf_get_current_task_btf();
    struct process_record record = {
        .type = RECORD_PROCESS,
        .event = event,
        .pid = pid,
        .image = image,
        .previous_image = previous_image,
        .lost_mappings = lost_mappings,
        .cpu_ns = task->se.sum_exec_runtime + task->signal->sum_sched_runtime,
    };

    bpf_get_current_comm(record.comm, sizeof(record.comm));
    if (!ring_send(&record, sizeof(record), event == PROCESS_EXEC || settings.features.has_probes))
        count(lost_events, 1);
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

    if (!parent || !(parent->flags & PROCESS_FOLLOW_CHILDREN)) {
        if (parent && child_task->mm != parent_task->mm)
            count(unfollowed_forks, 1);
        /* The pid may have been a target's, whose entry outlives it for its last ticks. */
        if (bpf_map_lookup_elem(&processes, &pid))
            bpf_map_delete_elem(&processes, &pid);
        return 0;
    }

    struct process_state child = {.image = new_image(),
                                  .flags = parent->flags & ~PROCESS_BORROWS_MEMORY};

    if (child_task->mm == parent_task->mm)
        child.flags |= PROCESS_BORROWS_MEMORY;
    child.stack_pages = parent->stack_pages;

    if (bpf_map_update_elem(&processes, &pid, &child, BPF_ANY)) {
        count(untracked_processes, 1);
        return 0;
    }
    inherit_runtimes(parent->image, child.image);
    if (settings.features.vmem) {
        struct thread_key key = target_key(parent_task, parent);
        struct thread_state *thread = bpf_map_lookup_elem(&threads, &key);

        if (thread)
            thread->mapping_call.child_image = child.image;
    }
    report(PROCESS_FORK, pid, child.image, parent->image, 0);
    return 0;
}

static __always_inline void end_probed_thread(struct task_struct *task)
{
    struct thread_key key;

    if (settings.features.has_probes && target_identify(task, &key))
        shadow_end_thread(&key);
}

SEC("tp_btf/sched_process_exec")
int BPF_PROG(on_exec, struct task_struct *task)
{
    u32 pid = task_pid(task);
    struct process_state *process = bpf_map_lookup_elem(&processes, &pid);

    if (!process)
        return 0;

    u64 previous_image = process->image, lost_mappings = process->lost_mappings;

    end_probed_thread(task);
    *process = (struct process_state){.image = new_image(),
                                      .flags = process->flags & PROCESS_FOLLOW_CHILDREN};
    report(PROCESS_EXEC, pid, process->image, previous_image, lost_mappings);
    return 0;
}

SEC("tp_btf/sched_process_exit")
int BPF_PROG(on_exit, struct task_struct *task)
{
    u32 pid = task_pid(task);
    const struct process_state *process = bpf_map_lookup_elem(&processes, &pid);

    if (!process)
        return 0;

    u32 tid = task_tid(task);

    end_probed_thread(task);
    if (task->signal->live.counter == 0)
        report(PROCESS_EXIT, pid, process->image, 0, process->lost_mappings);
    else if (settings.features.has_probes && bpf_map_lookup_elem(&probed_threads, &tid))
        report(PROCESS_PROBED_THREAD_EXIT, pid, process->image, 0, 0);
    return 0;
}
