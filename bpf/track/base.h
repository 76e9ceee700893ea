/* The BPF helpers that all BPF code uses. */
#pragma once

#include "types.h"

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>
#include <bpf/bpf_tracing.h>

#include "arch_task.h"
#include "state.h"

extern const volatile struct settings settings;

/* What the tracer's time namespace adds to the kernel's monotonic clock. */
extern volatile u64 clock_offset;

SHARED_INLINE u64 clock_now(void)
{
    return bpf_ktime_get_ns() + clock_offset;
}

SHARED_INLINE u64 current_switches(void)
{
    struct task_struct *task = bpf_get_current_task_btf();

    return task->nvcsw + task->nivcsw;
}

SHARED_INLINE bool read_target(void *to, u32 size, u64 address)
{
    return bpf_probe_read_user(to, size, (const void *)address) == 0;
}

SHARED_INLINE long read_target_text(void *to, u32 size, u64 address)
{
    return bpf_probe_read_user_str(to, size, (const void *)address);
}

/* Defines `name`, a bpf_loop callback that ends when `step` returns nonzero.
 * All cursors live in `state`, a map value, so the verifier has nothing to follow per turn. */
#define DEFINE_LOOP(name, type, step)                                                              \
    static long name(u32 turn __attribute__((unused)), type **state)                               \
    {                                                                                              \
        return step(*state) != 0;                                                                  \
    }

SHARED_INLINE bool task_is_in_exec(struct task_struct *task)
{
    return BPF_CORE_READ_BITFIELD_PROBED(task, in_execve);
}

SHARED_INLINE bool task_is_on_signal_stack(struct task_struct *task, u64 stack_pointer)
{
    return stack_pointer - task->sas_ss_sp <= task->sas_ss_size;
}
