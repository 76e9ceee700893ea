/* The part of the kernel interface that counts the target's cost and holds it down. */
#pragma once

#include "kernel/kernel.h"

/* What the programs cannot time themselves, as timed on the tracer. Each is 0 if it is not needed.
 */
struct unit_costs {
    u64 interrupt_ns; /* of a tick */
    u64 entry_ns;     /* into a program, and out again */
    u64 trap_ns;      /* of a probe on an instruction that the kernel emulates */
    u64 stepped_trap_ns;
    /* What each source's program at sys_exit adds to a system call that it ignores. */
    u64 system_call_ns[COST_SOURCE_COUNT];
};

const struct unit_costs *kernel_unit_costs(const struct kernel *kernel);

/* Summed over the CPUs. */
struct costs kernel_costs(const struct kernel *kernel);

void kernel_set_stack_divisor(struct kernel *kernel, enum cost_source source, u64 divisor);

/* Detaches its tracepoints. */
void kernel_stop_source(struct kernel *kernel, enum cost_source source);

/* From Linux 7.0 a tracepoint's program can be preempted. Until it goes on, the kernel skips it for
 * every other thread on that CPU, the target's or not. */
u64 kernel_skipped_runs(const struct kernel *kernel, enum cost_source source);

/* Functions to time probes on. The kernel emulates the first instruction of the one, and
 * single-steps that of the other. */
void emulated_instruction(void), stepped_instruction(void);
