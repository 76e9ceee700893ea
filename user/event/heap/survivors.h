/* What is in use, once frees are watched only in windows.
 *
 * How much each class of sizes has grown is counted in the allocator's own records. The blocks that
 * outlived their window only say whose that growth is. So garbage and a bounded cache get nothing,
 * although most of their frees are never seen. */
#pragma once

#include "base/background.h"
#include "event/heap/census.h"
#include "event/heap/estimate.h"

/* A sampled block whose free has not been seen. */
struct survivor {
    u64 address;
    u64 time;
    u64 stack;
    u64 size;
    u64 contents;   /* a hash of its start, when its window closed */
    double count;   /* of the blocks that it stands for */
    u32 size_class; /* 0 until a census has found it */
    u8 group;
    bool is_early; /* from before the windows */
    bool is_young; /* its window closed too soon to tell it from garbage */
    bool has_changed;
};

struct surviving_heap {
    struct process *process;
    u32 allocators;
    ARRAY(struct survivor) survivors;
    struct table first, latest; /* the classes of two censuses */
    u64 first_counted_at, counted_at;
    u64 covered_ns; /* by the windows between those */
    u64 census_count;
    u64 failed_count; /* since the last that succeeded */
};

struct census_round;

struct survivors {
    struct engine *engine;
    ARRAY(struct surviving_heap *) heaps;
    struct background background;
    struct census_round *round; /* the one that is running, or null */
    u64 due;
    u64 last_window_at;
};

void survivors_init(struct survivors *survivors, struct engine *engine);
void survivors_free(struct survivors *survivors);

/* When the windows begin. */
void survivors_take_early(struct survivors *survivors);

/* Each record counts `weight` times. */
void survivors_take_window(struct survivors *survivors, const struct probe_window *window,
                           const struct block_record *records, size_t count, double weight);

/* Forgets the processes that hold nothing any more. */
void survivors_forget_ended(struct survivors *survivors);

/* These take the censuses. The first returns how soon to call it again. */
u64 survivors_poll(struct survivors *survivors);
void survivors_finish(struct survivors *survivors);

void survivors_keep_stacks(const struct survivors *survivors, struct sweep *sweep);

/* Writes how many blocks each survivor is given, and returns the growth that is left over. */
struct block_sums growth_divide(const struct surviving_heap *heap, u32 omitted_group,
                                double *blocks);

/* The same by stack. */
void growth_share_out(const struct surviving_heap *heap, struct engine *engine, u32 omitted_group,
                      struct estimate_sink sink);
