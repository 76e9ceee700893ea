/* What BPF and user space share to count the target's cost, and to hold it to the bound. */
#pragma once

#include "types.h"

enum cost_source {
    COST_TICKS,
    COST_PROBES,
    COST_WALL,
    COST_RSS,
    COST_VMEM,
    COST_LIFECYCLE, /* following forks, execs and exits */
    COST_SOURCE_COUNT,
};

/* Of the programs that ran in the target's threads. */
struct source_cost {
    u64 ns;
    u64 stack_ns; /* the part that taking fewer stacks would save */
    u64 runs;     /* each also costs the way into the program, which it cannot time */
    /* Runs at sys_exit that had nothing to do. They are too brief to time, so they are counted. */
    u64 system_calls;
};

/* Kept per CPU. */
struct costs {
    struct source_cost of[COST_SOURCE_COUNT];
    u64 copying_forks; /* by the target, also of children that are not followed */
    u64 unfollowed_children;
    u64 execs;
};

/* What stacks have cost beyond what was allowed for them. Ticks have one for each thread, and each
 * other source one for each CPU, where a short-lived process cannot get a new one. */
struct cost_budget {
    u64 debt_ns;
    u64 paid_until; /* for one that earns by the clock */
    u64 last_charge_ns;
};

/* The tracer writes this while the programs run. */
struct cost_control {
    /* A source's stacks may take one part in this many of each CPU's time. 0 is no limit. */
    u64 stack_divisor[COST_SOURCE_COUNT];
};

#define USUAL_STACK_DIVISOR 64
