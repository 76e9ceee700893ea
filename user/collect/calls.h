/* Reads the calls that BPF has counted and timed. */
#pragma once

#include "collect/collector.h"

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

/* Adds the calls to the collector's stacks. The caller frees the table's rows. */
void calls_collect(struct collector *collector, struct call_table *table);
