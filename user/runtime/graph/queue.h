/* The references that wait for their visit, in batches. */
#pragma once

#include "base/array.h"
#include "types.h"

struct __attribute__((packed)) reference {
    u64 address : 48;
    u64 hint : 48; /* the runtime's own */
    u32 path;      /* of the variable, the field or the container that holds it */
};

struct batch {
    ARRAY(struct reference) all;
    struct batch *newer, *older;
    u64 level;
};

struct reference_queue {
    struct batch *oldest, *newest;
    size_t count;
};

/* Starts a new batch unless the newest is of this level and has room. */
void queue_add(struct reference_queue *queue, struct reference reference, u64 level,
               size_t batch_size);
void queue_free(struct reference_queue *queue);

/* Returns the batch, which is then the caller's. */
struct batch *queue_take(struct reference_queue *queue, struct batch *batch);
void batch_free(struct batch *batch);

/* By path, and then by page. */
void batch_sort(struct batch *batch);
