/* What was allocated in windows, and in runtimes' own heaps. BPF sends samples of both, and this
 * scales them to the whole of the time. */
#pragma once

#include "event/heap/estimate.h"

struct window_sums {
    u64 count;
    u64 open_ns;
    double cpu_ns;  /* what they say that the target has used */
    double cost_ns; /* and what the probes would have cost it in that time */
};

struct allocations {
    struct engine *engine;
    ARRAY(struct block_record) in_window; /* the one that is open */
    struct table rows;                    /* of this period */
    struct table kinds;                   /* the names of classes, by image and address */
    struct window_sums groups[WINDOW_GROUPS];
    u64 own_cpu_ns; /* what the target had used, without the probes, when those sums began */
    bool has_managed;
};

void allocations_init(struct allocations *allocations, struct engine *engine);
void allocations_free(struct allocations *allocations);

void allocations_take(struct allocations *allocations, const struct block_record *record);

/* Adds the samples in `in_window`, and returns how many times each counts. */
double allocations_close_window(struct allocations *allocations, const struct probe_window *window);

void allocations_estimate(struct allocations *allocations, u32 omitted_group,
                          struct estimate_sink sink);

/* Of all groups. */
struct window_sums allocations_windows(const struct allocations *allocations);

void allocations_start_period(struct allocations *allocations);
void allocations_keep_stacks(const struct allocations *allocations, struct sweep *sweep);
