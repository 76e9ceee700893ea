/* A process's memory as a file, for reading a whole heap. The usual way pins each page, and the
 * kernel then gives a forked process its own copy of it. This way also keeps to one program,
 * whatever becomes of its pid. */
#pragma once

#include "target/memory_use.h"

struct memory_file {
    int descriptor;
    int page_map;
    struct areas areas; /* as they were when it was opened */
};

bool memory_file_open(struct memory_file *file, pid_t tid);
void memory_file_close(struct memory_file *file);

/* Refuses shared mappings, which may be a device's. */
bool memory_file_read(const struct memory_file *file, u64 address, void *to, size_t size);

/* False once the program has ended. */
bool memory_file_is_alive(const struct memory_file *file);

/* Null if nothing was mapped there. */
const struct area *memory_file_area(const struct memory_file *file, u64 address);

/* Whether it is private, writable and backed by no file, as the memory of allocators is. */
static inline bool area_may_be_heap(const struct area *area)
{
    return (area->flags & ~AREA_EXECUTE) == (AREA_READ | AREA_WRITE);
}

/* Tells which pages are in RAM. To read any other would bring it in. Only `file` needs to be set.
 */
struct page_finder {
    const struct memory_file *file;
    u64 first, count; /* of the pages in `entries` */
    u64 entries[512];
};

/* The first such page from the one at `address` on, or `end`. */
u64 page_finder_next(struct page_finder *finder, u64 address, u64 end);
