/* How arm64 keeps a task's registers and numbers its system calls. For BPF only.
 *
 * vmlinux.h was made for another architecture, so the few types that differ are declared here. */
#pragma once

#include "unwind.h"

struct pt_regs___own {
    u64 regs[31];
    u64 sp;
    u64 pc;
    u64 pstate;
    u64 orig_x0;
    s32 syscallno;
} __attribute__((preserve_access_index));

struct task_struct___own {
    struct {
        struct {
            u64 tp_value;
        } uw;
    } thread;
} __attribute__((preserve_access_index));

#define SAVED_PC_WORD 32
#define SAVED_STATE_WORD 33
#define STATE_IS_32_BIT 0x10

/* In glibc and in musl, the record that pthread_self() returns ends where the thread register
 * points. glibc's size varies, but it tells the kernel where in that record its tid is. The kernel
 * has no copy of the register until a new program first leaves its CPU. */
SHARED_INLINE u64 task_thread_pointer(struct task_struct *task)
{
    const u64 glibc_tid_offset = 208, musl_size = 200, largest_size = 4096;
    u64 pointer = BPF_CORE_READ((struct task_struct___own *)task, thread.uw.tp_value);
    u64 tid = (u64)BPF_CORE_READ(task, clear_child_tid);

    if (!pointer)
        return tid ? tid - glibc_tid_offset : 0;
    return pointer - tid < largest_size ? tid - glibc_tid_offset : pointer - musl_size;
}

/* The secret with which glibc scrambles pointers. It is the second half of the random bytes that
 * the kernel gives each program. */
SHARED_INLINE u64 task_pointer_guard(struct task_struct *task)
{
    const u64 at_random = 25;
    u64 entries =
        (u64)BPF_CORE_READ(task, mm) + bpf_core_field_offset(struct mm_struct, saved_auxv);
    u64 entry[2], guard = 0;

    for (u64 i = 0; i < 32; i++) {
        bpf_probe_read_kernel(entry, sizeof(entry), (const void *)(entries + i * sizeof(entry)));
        if (entry[0] == at_random) {
            bpf_probe_read_user(&guard, sizeof(guard), (const void *)(entry[1] + 8));
            break;
        }
    }
    return guard;
}

SHARED_INLINE bool tick_is_in_user_mode(const struct bpf_perf_event_data *context)
{
    return ((const volatile s64 *)context)[SAVED_PC_WORD] >= 0;
}

/* After the registers come the period and the address. */
SHARED_INLINE u64 perf_event_address(const struct bpf_perf_event_data *context)
{
    return ((const volatile u64 *)context)[SAVED_STATE_WORD + 2];
}

/* The registers that the task had when it last entered the kernel. False for a task that has no
 * 64-bit user context. */
SHARED_INLINE bool task_user_registers(struct task_struct *task, struct registers *registers,
                                       u64 *saved)
{
    const u64 *words = (const u64 *)bpf_task_pt_regs(task);

    bpf_probe_read_kernel(registers->value, sizeof(registers->value), words);
    bpf_probe_read_kernel(saved, 2 * sizeof(u64), words + SAVED_PC_WORD);
    registers->pc = saved[0];
    registers->interrupted = true;
    registers->by_frame_pointer = registers->is_at_entry = false;
    return !(saved[SAVED_STATE_WORD - SAVED_PC_WORD] & STATE_IS_32_BIT);
}

SHARED_INLINE void probe_registers(const struct pt_regs *context, u64 *values, u64 *pc, u64 *flags)
{
    const volatile u64 *words = (const volatile u64 *)context;

#pragma unroll
    for (int reg = 0; reg < REGISTER_COUNT; reg++)
        values[reg] = words[reg];
    *pc = words[SAVED_PC_WORD];
    *flags = words[SAVED_STATE_WORD];
}

enum system_call {
    SYSCALL_FORK = -2, /* there is none */
    SYSCALL_EXIT = 93,
    SYSCALL_EXIT_GROUP = 94,
    SYSCALL_FUTEX = 98,
    SYSCALL_PRCTL = 167,
    SYSCALL_SHMAT = 196,
    SYSCALL_SHMDT = 197,
    SYSCALL_BRK = 214,
    SYSCALL_MUNMAP = 215,
    SYSCALL_MREMAP = 216,
    SYSCALL_CLONE = 220,
    SYSCALL_EXECVE = 221,
    SYSCALL_MMAP = 222,
    SYSCALL_MPROTECT = 226,
    SYSCALL_MLOCK = 228,
    SYSCALL_MADVISE = 233,
    SYSCALL_EXECVEAT = 281,
    SYSCALL_MLOCK2 = 284,
    SYSCALL_PKEY_MPROTECT = 288,
    SYSCALL_CLONE3 = 435,
};

#define OWN_REGISTERS(regs) ((const struct pt_regs___own *)(regs))

/* Negative in a page fault or another trap. */
SHARED_INLINE s64 registers_system_call(const struct pt_regs *regs)
{
    return OWN_REGISTERS(regs)->syscallno;
}

SHARED_INLINE const struct pt_regs *task_registers(struct task_struct *task)
{
    return (const struct pt_regs *)bpf_task_pt_regs(task);
}

SHARED_INLINE s64 task_system_call(struct task_struct *task)
{
    return registers_system_call(task_registers(task));
}

/* The result takes the place of the first argument. The number goes before a signal is delivered.
 */
SHARED_INLINE bool task_system_call_is_running(struct task_struct *task)
{
    const struct pt_regs___own *regs = OWN_REGISTERS(task_registers(task));

    return regs->regs[0] == regs->orig_x0;
}

SHARED_INLINE u64 system_call_first_argument(const struct pt_regs *regs)
{
    return OWN_REGISTERS(regs)->orig_x0;
}

SHARED_INLINE void system_call_arguments(const struct pt_regs *regs, u64 *arguments)
{
    const struct pt_regs___own *own = OWN_REGISTERS(regs);

    arguments[0] = own->orig_x0, arguments[1] = own->regs[1], arguments[2] = own->regs[2];
    arguments[3] = own->regs[3], arguments[4] = own->regs[4];
}

SHARED_INLINE u64 registers_stack_pointer(const struct pt_regs *regs)
{
    return OWN_REGISTERS(regs)->sp;
}

SHARED_INLINE u64 registers_program_counter(const struct pt_regs *regs)
{
    return OWN_REGISTERS(regs)->pc;
}

SHARED_INLINE u64 vdso_address(struct mm_struct *mm)
{
    return (u64)BPF_CORE_READ(mm, context.vdso);
}
