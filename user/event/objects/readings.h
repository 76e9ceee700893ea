/* Reads the objects of the target's processes again and again, one at a time, on another thread. */
#pragma once

#include "base/background.h"
#include "model/model.h"
#include "runtime/graph/graph.h"

struct context_size {
    u64 id;
    struct object_sums sums;
};

/* What one walk has found. */
struct object_reading {
    u64 time; /* when it began; 0 if there has been none */
    u64 took_ns;
    struct path_list paths; /* a path has the same place in each reading of its heap */
    ARRAY(struct context_size) contexts;
    struct object_sums total;
    u64 pathless_objects;
    bool is_cut_short, has_gaps, has_moved;
};

/* The objects of one runtime in one process. */
struct object_heap {
    struct process *process;
    enum runtime_id runtime;
    const char *refusal;         /* why it cannot be read, or null */
    struct object_reading first; /* of those that were not cut short */
    struct object_reading latest;
    u64 reading_count;
    u64 due;
    struct paths *paths; /* the other thread's, while it walks */
};

/* One that has no runtime yet. Without ticks, nothing else would notice when it gets one. */
struct awaited_process {
    struct process *process;
    u64 since;
};

struct object_walk;

struct object_readings {
    struct model *model;
    bool are_only_for_sizes;
    ARRAY(struct object_heap *) heaps;
    ARRAY(struct awaited_process) awaited;
    struct background background;
    struct object_walk *walk; /* the one that is running, or null */
};

/* Walks take one part in `share` of a CPU. */
void object_readings_open(struct object_readings *readings, struct model *model, u32 share,
                          bool are_only_for_sizes);
void object_readings_close(struct object_readings *readings);

/* Null if there is none. */
struct object_heap *object_readings_find(const struct object_readings *readings,
                                         const struct process *process, enum runtime_id runtime);
