/* Figures that come from windows are kept apart for several groups of them. How far a figure moves
 * when each group in turn is left out tells its uncertainty: that is the jackknife. */
#pragma once

#include "event/event.h"

#define WINDOW_GROUPS 7

/* Leaves no group out. */
#define ALL_GROUPS WINDOW_GROUPS

struct block_sums {
    double objects;
    double bytes;
};

/* A stack, or with 0 the unknown one, of a process. */
struct block_owner {
    u64 image;
    u64 stack;
};

/* Gets each part of an estimate. */
struct estimate_sink {
    void (*take)(void *context, u32 trace, struct block_sums sums);
    void *context;
};

static inline u32 block_owner_trace(struct engine *engine, struct block_owner owner)
{
    struct model *model = engine->model;

    return engine_keyed_trace(
        engine, owner.stack,
        threads_of_process(&model->threads, processes_get(&model->processes, owner.image, 0)));
}
