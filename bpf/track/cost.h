/* Counts what the programs cost the target, and says how far an event must thin out its stacks.
 *
 * The budget for stacks belongs to the CPU. One for each thread would give every short-lived
 * process a new one. */
#pragma once

#include "track/maps.h"
#include "target_cost.h"

#define MAX_THINNING 16

/* A program that runs at each system call of the machine looks at one in this many. */
#define SYSTEM_CALL_SAMPLE 64

DEFINE_ARRAY(costs, BPF_MAP_TYPE_PERCPU_ARRAY, struct costs, 1);

extern volatile struct cost_control cost_control;

/* For a run of a program that began at `start`. Returns the nanoseconds that it charges. */
int cost_charge(u32 source, u64 start);

/* For a stack that was taken since `start`, within such a run. */
int cost_charge_stack(u32 source, u64 start);

/* 0 while the source can afford each stack. Each level above that should halve their number. */
u32 stack_thinning(u32 source, u64 now);

int cost_sample_system_call(u32 source);

/* For a program that runs at the end of each system call, and mostly returns at once. */
SHARED_INLINE void cost_count_system_call(u32 source)
{
    if (bpf_get_prandom_u32() % SYSTEM_CALL_SAMPLE == 0)
        cost_sample_system_call(source);
}
