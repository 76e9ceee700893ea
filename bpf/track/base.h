/* The BPF helpers and architecture details that all BPF code uses. */
#pragma once

#include "types.h"

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>
#include <bpf/bpf_tracing.h>

#include "state.h"
#include "unwind.h"

/* The verifier checks a global function once, whoever calls it and however often. That is what
 * keeps loops of a thousand steps cheap to load. It trusts no pointer argument to be non-null.
 * Being weak keeps the compiler, too, from assuming what it returns.
 * Calls nest 8 deep at most, loop callbacks included, and share 512 bytes of stack. */
#define GLOBAL __noinline __weak

/* Hides a value's origin from the compiler, so that a bounds check on it is the one that the
 * verifier sees at the access. */
#define opaque(variable) asm volatile("" : "+r"(variable))

extern const volatile struct settings settings;

extern struct sleeper sleeper;

/* What the tracer's time namespace adds to the kernel's monotonic clock. */
extern volatile u64 clock_offset;

/* By the tracer's own monotonic clock. */
SHARED_INLINE u64 clock_now(void)
{
    return bpf_ktime_get_ns() + clock_offset;
}

/* It has changed if the current thread was preempted or has slept. */
SHARED_INLINE u64 current_switches(void)
{
    struct task_struct *task = bpf_get_current_task_btf();

    return task->nvcsw + task->nivcsw;
}

/* Where the tracer has a copy of the sleeper's memory. If it has none, 0, and it is asked for. */
u64 sleeper_find_copy(u64 address, u64 size);

SHARED_INLINE bool read_target(void *to, u32 size, u64 address)
{
    if (settings.reads_sleepers)
        address = sleeper_find_copy(address, size);
    return bpf_probe_read_user(to, size, (const void *)address) == 0;
}

/* Returns its size with the final zero, or a negative errno. */
SHARED_INLINE long read_target_text(void *to, u32 size, u64 address)
{
    return bpf_probe_read_user_str(
        to, size,
        (const void *)(settings.reads_sleepers ? sleeper_find_copy(address, 1) : address));
}

/* 0 if the address cannot be read. */
SHARED_INLINE u64 read_target_word(u64 address)
{
    u64 word;

    read_target(&word, sizeof(word), address);
    return word;
}

/* Defines `name`, a bpf_loop callback that ends when `step` returns nonzero.
 * All cursors live in `state`, a map value, so the verifier has nothing to follow per turn. */
#define DEFINE_LOOP(name, type, step)                                                              \
    static long name(u32 turn __attribute__((unused)), type **state)                               \
    {                                                                                              \
        return step(*state) != 0;                                                                  \
    }

SHARED_INLINE u64 task_thread_pointer(struct task_struct *task)
{
    return task->thread.fsbase;
}

SHARED_INLINE u64 target_thread_pointer(void)
{
    return settings.reads_sleepers ? sleeper.thread_pointer
                                   : task_thread_pointer(bpf_get_current_task_btf());
}

SHARED_INLINE bool registers_are_user_mode(const struct pt_regs *regs)
{
    return (s64)regs->ip >= 0;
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
    registers->by_frame_pointer = false;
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
    SYSCALL_PRCTL = 157,
    SYSCALL_FUTEX = 202,
    SYSCALL_EXIT_GROUP = 231,
    SYSCALL_EXECVEAT = 322,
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

SHARED_INLINE bool task_is_in_exec(struct task_struct *task)
{
    return BPF_CORE_READ_BITFIELD_PROBED(task, in_execve);
}
