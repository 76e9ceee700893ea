/* Tells the target's threads from all others. */
#pragma once

#include "track/maps.h"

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

/* For a task that the verifier knows only as a number. */
SHARED_INLINE u32 task_pid_by_address(struct task_struct *task)
{
    return settings.pid_namespace
               ? pid_in_tracer_namespace((u64)BPF_CORE_READ(task, group_leader, thread_pid))
               : (u32)BPF_CORE_READ(task, tgid);
}

SHARED_INLINE struct process_state *target_by_pid(u32 pid)
{
    struct process_state *process = bpf_map_lookup_elem(&processes, &pid);

    return process && !(process->flags & PROCESS_AWAITS_EXEC) ? process : NULL;
}

/* Null unless the task belongs to the target. */
SHARED_INLINE struct process_state *target_process(struct task_struct *task)
{
    return target_by_pid(task_pid(task));
}

SHARED_INLINE struct thread_key target_key(struct task_struct *task,
                                           const struct process_state *process)
{
    return (struct thread_key){process->image, task->start_time, task_pid(task), task_tid(task)};
}

/* As target_process(), and fills in `key`. */
SHARED_INLINE struct process_state *target_identify(struct task_struct *task,
                                                    struct thread_key *key)
{
    struct process_state *process = target_process(task);

    if (process)
        *key = target_key(task, process);
    return process;
}

SHARED_INLINE bool target_identify_by_address(struct task_struct *task, struct thread_key *key)
{
    u32 pid = task_pid_by_address(task);
    u32 tid = settings.pid_namespace ? pid_in_tracer_namespace((u64)BPF_CORE_READ(task, thread_pid))
                                     : (u32)BPF_CORE_READ(task, pid);
    const struct process_state *process = target_by_pid(pid);

    if (process)
        *key = (struct thread_key){process->image, BPF_CORE_READ(task, start_time), pid, tid};
    return process;
}

/* The current thread's totals, made on first use. Null if the map is full. */
SHARED_INLINE struct thread_state *target_thread(struct thread_key key)
{
    struct thread_state *thread = find_or_add(&threads, &key);

    if (thread && !thread->comm[0])
        bpf_get_current_comm(thread->comm, sizeof(thread->comm));
    return thread;
}
