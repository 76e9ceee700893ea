/* The target's size over time, from /proc, for the timeline of every memory event. */
#pragma once

#include "model/model.h"
#include "profile/timeline.h"

struct footprint {
    struct model *model; /* null until it is opened */
    struct timeline timeline;
    u64 start_ns; /* of the timeline */
    ARRAY(struct process *) live;
    u64 next_reading;
    /* Set by an event that records the reserved bytes itself, and checks them by each reading. */
    void (*check_reserved)(void *checker, const struct process *process, u64 bytes);
    void *checker;
};

/* Does nothing if it is open. */
void footprint_open(struct footprint *footprint, struct model *model);

/* Starts the timeline anew. */
void footprint_restart(struct footprint *footprint, u64 time);

/* When to repeat a reading of /proc that has just ended. `started` is by the thread's CPU clock, as
 * a reading that only had to wait was no more costly. */
u64 footprint_next_reading(const struct footprint *footprint, u64 started);
