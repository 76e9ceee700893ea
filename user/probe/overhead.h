/* What the probes cost the target: the trap, which is timed once on the tracer itself, and the
 * BPF program, which times itself. */
#pragma once

#include "base/array.h"
#include "kernel/uprobes.h"

struct cpu_account {
    pid_t pid;
    u64 last_ns;
};

struct overhead {
    struct kernel *kernel;
    double limit_percent;
    ARRAY(struct cpu_account) accounts;
    u64 target_cpu_ns;
    u64 window_cpu_ns; /* the totals when the current window began */
    u64 window_cost_ns;
};

/* Logs a failure. */
int overhead_init(struct overhead *overhead, struct kernel *kernel, double limit_percent);
void overhead_free(struct overhead *overhead);

void overhead_add_process(struct overhead *overhead, pid_t pid);

/* By now its clock may be gone, so it comes with the kernel's last reading. */
void overhead_remove_process(struct overhead *overhead, pid_t pid, u64 final_cpu_ns);
void overhead_start(struct overhead *overhead);

u64 overhead_target_cpu_ns(struct overhead *overhead);

/* The probes' recent share of the target's CPU time, in percent, if that is over the limit. Else 0.
 */
double overhead_check(struct overhead *overhead);
