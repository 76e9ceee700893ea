/* The cost limiter: what each event costs the target, and holding that to --max-overhead.
 *
 * The programs time themselves. To that come the ways into them, which were timed on the tracer,
 * and for probes the kernel's own work in each fork and exec, which is estimated from their number.
 */
#pragma once

#include "model/target_cpu.h"
#include "kernel/cost.h"

/* How one source of cost is held to the bound. */
struct cost_rule {
    const char *name;
    enum cost_source source;
    bool samples_stacks; /* they are thinned out beyond a share of each CPU, whatever the bound */
    /* The bound is a share of the target's CPU time, or of this percentage of the elapsed time if
     * that is more. To a target that mostly sleeps, any event is a large share, and no harm. */
    u32 least_elapsed_percent;
    bool (*thin_out)(void *owner);    /* optional; true if it has found a way to go on for less */
    void (*before_stop)(void *owner); /* optional; the limiter then detaches its tracepoints */
    void *owner;
};

struct source_overhead {
    struct cost_rule rule; /* its name is null if the source is only measured */
    u64 ns;
    u64 stack_ns; /* the part that taking fewer stacks would save */
    u64 count;    /* of ticks, hits or other runs */

    /* What the bound still allows: in all, and for the part that no thinning of stacks saves. */
    s64 credit_ns;
    s64 fixed_credit_ns;
    u64 excess_ns; /* these two have added up since it was last within the bound */
    u64 excess_cpu_ns;
    u64 stack_divisor;
    bool is_paid_for; /* its owner holds what it costs now to the bound */

    double stopped_at_percent; /* 0 unless it was stopped for its cost */
    u64 stopped_at;
    u64 cpu_ns; /* the target's, until then or until the last reading */
};

struct trap_counts {
    u64 hits, stepped_hits; /* that have been charged */
    u64 timed, timed_ns;    /* when `each_ns` was last worked out */
    u64 each_ns;            /* 0 if none has been timed in the target */
};

struct overhead {
    struct kernel *kernel;
    double limit_percent;
    struct target_cpu cpu;
    struct source_overhead of[COST_SOURCE_COUNT];
    struct costs last_costs;
    u64 probed_instructions; /* in one process; the prober keeps it current */
    u64 fork_and_exec_ns;
    struct trap_counts traps;
    u64 traps_ns;
    u64 started_at;
    u64 read_at;
    u64 next_reading;
    bool has_rules;
    u64 cpu_ns; /* as of that reading */
};

void overhead_init(struct overhead *overhead, struct kernel *kernel, double limit_percent);
void overhead_free(struct overhead *overhead);

/* From here on the target's CPU time counts. */
void overhead_start(struct overhead *overhead);

void overhead_add_rule(struct overhead *overhead, struct cost_rule rule);

/* Takes a reading, and thins out the stacks of each source that is over the bound. */
void overhead_read(struct overhead *overhead);

/* As that, and stops each source that is over the bound even without its stacks. */
void overhead_enforce(struct overhead *overhead);

/* Enforces the bound when a reading is due. Returns how soon to call it again. */
u64 overhead_poll(struct overhead *overhead);

u64 overhead_total_ns(const struct overhead *overhead);
