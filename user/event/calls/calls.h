/* Reads the calls that BPF has counted and timed. */
#pragma once

#include "run/collector.h"

struct function_calls {
    const struct function *function; /* null if its name was lost */
    u64 calls;
    u64 total_ns; /* with its callees; recursion counts once */
    u64 self_ns;
    u64 p50_ns;
    u64 p99_ns;
    u64 max_ns;
};

struct call_table {
    ARRAY(struct function_calls) rows; /* by total, the largest first */
    u64 without_stack;
};

void calls_init(struct collector *collector);
void calls_free(struct collector *collector);

/* Adds the calls since the last time to the collector's stacks. With periods, it drains the ring
 * buffer, and gives no rows. The caller frees those. */
void calls_collect(struct collector *collector, struct call_table *table);

/* For a sweep: the first before keys are looked for in the kernel, the second after they have gone.
 */
void calls_sweep_paths(struct collector *collector);
void calls_sweep_functions(struct collector *collector);
