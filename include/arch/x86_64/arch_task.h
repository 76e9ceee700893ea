/* How x86-64 keeps a task's registers and numbers its system calls. For BPF only. */
#pragma once

#include "unwind.h"

/* The thread pointer is also what pthread_self() returns, in glibc and in musl. */
SHARED_INLINE u64 task_thread_pointer(struct task_struct *task)
{
    return task->thread.fsbase;
}

/* The secret with which glibc scrambles pointers. */
SHARED_INLINE u64 task_pointer_guard(struct task_struct *task)
{
    const u64 offset = 48;
    u64 guard;

    bpf_probe_read_user(&guard, sizeof(guard), (const void *)(task_thread_pointer(task) + offset));
    return guard;
}

SHARED_INLINE bool tick_is_in_user_mode(const struct bpf_perf_event_data *context)
{
    return (s64)context->regs.ip >= 0;
}

/* The registers that the task had when it last entered the kernel. False for a task that has no
 * 64-bit user context. pt_regs is ABI, and is read as words into `saved`, because the types of
 * its fields change by version. */
SHARED_INLINE bool task_user_registers(struct task_struct *task, struct registers *registers,
                                       u64 *saved)
{
    const u16 user_64_bit_segment = 0x33;
    const u8 word_of[REGISTER_COUNT] = {10, 12, 11, 5, 13, 14, 4, 19, 9, 8, 7, 6, 3, 2, 1, 0};

    bpf_probe_read_kernel(saved, sizeof(struct pt_regs), (const void *)bpf_task_pt_regs(task));
#pragma unroll
    for (int reg = 0; reg < REGISTER_COUNT; reg++)
        registers->value[reg] = saved[word_of[reg]];
    registers->pc = saved[16];
    registers->interrupted = true;
    registers->by_frame_pointer = registers->is_at_entry = false;
    return (u16)saved[17] == user_64_bit_segment;
}

SHARED_INLINE void probe_registers(const struct pt_regs *context, u64 *values, u64 *pc, u64 *flags)
{
    const volatile struct pt_regs *regs = context;

    values[0] = regs->ax, values[1] = regs->dx, values[2] = regs->cx, values[3] = regs->bx;
    values[4] = regs->si, values[5] = regs->di, values[6] = regs->bp, values[7] = regs->sp;
    values[8] = regs->r8, values[9] = regs->r9, values[10] = regs->r10, values[11] = regs->r11;
    values[12] = regs->r12, values[13] = regs->r13, values[14] = regs->r14, values[15] = regs->r15;
    *pc = regs->ip;
    *flags = regs->flags;
}

enum system_call {
    SYSCALL_MMAP = 9,
    SYSCALL_MPROTECT = 10,
    SYSCALL_MUNMAP = 11,
    SYSCALL_BRK = 12,
    SYSCALL_MREMAP = 25,
    SYSCALL_MADVISE = 28,
    SYSCALL_SHMAT = 30,
    SYSCALL_CLONE = 56,
    SYSCALL_FORK = 57,
    SYSCALL_EXECVE = 59,
    SYSCALL_EXIT = 60,
    SYSCALL_SHMDT = 67,
    SYSCALL_MLOCK = 149,
    SYSCALL_PRCTL = 157,
    SYSCALL_FUTEX = 202,
    SYSCALL_EXIT_GROUP = 231,
    SYSCALL_EXECVEAT = 322,
    SYSCALL_MLOCK2 = 325,
    SYSCALL_PKEY_MPROTECT = 329,
    SYSCALL_CLONE3 = 435,
};

/* Negative in a page fault or another trap. */
SHARED_INLINE s64 registers_system_call(const struct pt_regs *regs)
{
    return (s64)regs->orig_ax;
}

SHARED_INLINE const struct pt_regs *task_registers(struct task_struct *task)
{
    return (const struct pt_regs *)bpf_task_pt_regs(task);
}

SHARED_INLINE s64 task_system_call(struct task_struct *task)
{
    return registers_system_call(task_registers(task));
}

/* The number stays for the work on the way out, such as delivering a signal. */
SHARED_INLINE bool task_system_call_is_running(struct task_struct *task)
{
    const s64 no_result_yet = -38; /* ENOSYS */

    return (s64)task_registers(task)->ax == no_result_yet;
}

SHARED_INLINE void system_call_arguments(const struct pt_regs *regs, u64 *arguments)
{
    arguments[0] = regs->di, arguments[1] = regs->si, arguments[2] = regs->dx;
    arguments[3] = regs->r10, arguments[4] = regs->r8;
}

SHARED_INLINE u64 system_call_first_argument(const struct pt_regs *regs)
{
    return regs->di;
}

SHARED_INLINE u64 registers_stack_pointer(const struct pt_regs *regs)
{
    return regs->sp;
}

SHARED_INLINE u64 registers_program_counter(const struct pt_regs *regs)
{
    return regs->ip;
}

SHARED_INLINE u64 vdso_address(struct mm_struct *mm)
{
    return (u64)BPF_CORE_READ(mm, context.vdso);
}
