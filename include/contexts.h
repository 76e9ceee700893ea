/* What BPF and user space share for statistics: contexts, and counters kept in the kernel. */
#pragma once

#include "record.h"

#define MAX_CONTEXTS 262144
#define COUNTER_SLOTS 16
#define NO_SLOT 0xff
#define SHARED_ANSWERS 64

/* An id of 0 means no context, so this stands for a context whose id is 0. */
#define CONTEXT_ID_ZERO (1ULL << 63)

/* The slots after these are given out to probe files and runtimes. */
enum counter_slot {
    SLOT_ALLOCS,
    SLOT_ALLOC_BYTES,
    SLOT_FREES,
};

struct context_key {
    u64 image;
    u64 id;
};

/* Sizes are kept plus one, and 0 is unknown. */
struct context_state {
    u64 serial;
    u64 label; /* the key of a function record */
    u64 heap_bytes;
    u64 peak_bytes;
    u32 runtime;
    u32 was_created; /* while the tracer watched */
    u64 counters[COUNTER_SLOTS];
};

/* The last word on a context that has closed. */
struct context_record {
    u8 type;
    u8 unused[7];
    struct thread_key thread;
    u64 id;
    u64 allocated_bytes;
    u64 objects;
    struct context_state state;
};

/* What a launched program may read; user/runtime/header/readings.c asserts that
 * tracer.h has the same layout. `sequence` is odd while an answer is being written. */
struct shared_answer {
    u64 sequence;
    u64 ticket;
    u64 counted_slots;
    u64 has_context;
    u64 thread[COUNTER_SLOTS];
    u64 context[COUNTER_SLOTS];
    char names[COUNTER_SLOTS][56];
};
