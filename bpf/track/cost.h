/* The one limiter of cost: it counts what the programs cost the target, keeps each source's stacks
 * to a budget, and tells an event which stacks it must do without. The tracer reads the counts, and
 * tightens a budget while its source is over --max-overhead. */
#pragma once

#include "track/maps.h"

/* A thread's ticks may run up this much debt, so that only a lasting cost is acted on. */
#define FREE_TICK_DEBT_NS 5000000

/* A program that runs at each system call of the machine looks at one in this many. */
#define SYSTEM_CALL_SAMPLE 64

DEFINE_ARRAY(costs, BPF_MAP_TYPE_PERCPU_ARRAY, struct costs, 1);

extern volatile struct cost_control cost_control;

/* For a run of a program that began at `start`. Returns the nanoseconds that it charges. */
int cost_charge(u32 source, u64 start);

/* For a stack that was taken since `start`, within such a run. */
int cost_charge_stack(u32 source, u64 start);

/* 0 while the source can afford each stack. Else one stack must stand for this many of its bytes or
 * nanoseconds, which is `smallest` doubled once or more. */
u64 cost_stack_gap(u32 source, u64 now, u64 smallest);

/* For a tick that began at `start`. Each tick earns its thread the allowance. */
int cost_charge_tick(struct cost_budget *budget, u64 start);

SHARED_INLINE bool cost_allows_tick_stack(const struct cost_budget *budget)
{
    return budget->debt_ns <= FREE_TICK_DEBT_NS;
}

int cost_sample_system_call(u32 source);

/* For a program that runs at the end of each system call, and mostly returns at once. */
SHARED_INLINE void cost_count_system_call(u32 source)
{
    if (bpf_get_prandom_u32() % SYSTEM_CALL_SAMPLE == 0)
        cost_sample_system_call(source);
}
