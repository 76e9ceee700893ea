/* Counts the blocks that a process has in use, by their size, from its allocator's own records. */
#pragma once

#include "base/table.h"
#include "model/processes.h"
#include "target/memory.h"

#include <stdatomic.h>

enum allocator_kind {
    ALLOCATOR_GLIBC = 1,
    ALLOCATOR_JEMALLOC = 2,
    ALLOCATOR_OTHER = 4, /* its records cannot be read */
};

/* A bit for each that serves the process. */
u32 census_allocators_of(const struct process *process);

struct class_count {
    u64 blocks;
    u64 bytes;
};

/* A block that the caller knows, and wants to be told of. */
struct sought_block {
    u64 address;
    u64 size;       /* that was asked for */
    u32 size_class; /* 0 unless a block of about that size is in use there */
    u32 number;     /* the caller's */
};

struct census {
    /* The caller sets these. The memory has a file. */
    const struct memory *memory;
    const atomic_bool *is_cancelled;
    ARRAY(struct sought_block) sought; /* by address */

    struct table classes; /* struct class_count, by u32 */
    u64 bytes;
    u64 unread_bytes; /* of heaps that changed as they were read */

    size_t next_sought;
    u32 last_class;
    struct class_count *last_count;
};

/* False if the records are not as expected. */
bool census_take(struct census *census, u32 allocators);

/* For the readers of each allocator. */
void census_add(struct census *census, u64 address, u64 size);
bool census_read_glibc(struct census *census);
bool census_read_jemalloc(struct census *census);
