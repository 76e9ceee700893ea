/* Tells the target's threads from all others. */
#pragma once

#include "core/maps.h"

/* The number that the tracer's PID namespace gives to a struct pid, or 0. */
u32 pid_in_tracer_namespace(u64 pid_address);

SHARED_INLINE u32 task_tid(struct task_struct *task)
{
    if (!settings.pid_namespace)
        return task->pid;
    return pid_in_tracer_namespace((u64)BPF_CORE_READ(task, thread_pid));
}

SHARED_INLINE u32 task_pid(struct task_struct *task)
{
    if (!settings.pid_namespace)
        return task->tgid;
    return pid_in_tracer_namespace((u64)BPF_CORE_READ(task, group_leader, thread_pid));
}

/* Fills in `key` and returns true if the task belongs to the target. */
SHARED_INLINE bool target_identify(struct task_struct *task, struct thread_key *key)
{
    u32 pid = task_pid(task);
    struct process_state *process = bpf_map_lookup_elem(&processes, &pid);

    if (!process || (process->flags & PROCESS_AWAITS_EXEC))
        return false;
    key->image = process->image;
    key->start_time = task->start_time;
    key->pid = pid;
    key->tid = task_tid(task);
    return true;
}

/* The current thread's totals, made on first use. Null if the map is full. */
SHARED_INLINE struct thread_state *target_thread(const struct thread_key *key)
{
    struct thread_state *thread = bpf_map_lookup_elem(&threads, key);
    struct thread_state fresh = {0};

    if (thread)
        return thread;
    bpf_get_current_comm(fresh.comm, sizeof(fresh.comm));
    bpf_map_update_elem(&threads, key, &fresh, BPF_NOEXIST);
    return bpf_map_lookup_elem(&threads, key);
}
