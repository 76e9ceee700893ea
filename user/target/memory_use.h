/* What /proc says of a process's memory. */
#pragma once

#include "base/array.h"
#include "memory_events.h"

#include <sys/types.h>

/* In bytes. */
struct memory_use {
    u64 reserved;
    u64 resident;
    u64 resident_peak; /* since its program began */
    u64 resident_by_kind[PAGE_KIND_COUNT];
};

/* False if the thread has no address space any more. */
bool memory_use_read(pid_t tid, struct memory_use *use);

struct area {
    u64 start;
    u64 end;
    u64 offset;
    u64 resident;
    u32 flags; /* enum area_flag */
    bool is_stack;
    const char *name; /* a path, a name in brackets, or empty */
};

struct areas {
    ARRAY(struct area) all;
    char *text;
};

/* All mappings that the kernel counts, which leaves out [vsyscall]. Resident bytes are slow to get:
 * the kernel walks the page tables. False if there are none. */
bool areas_read(pid_t tid, bool with_resident, struct areas *areas);
void areas_free(struct areas *areas);

/* Sets `is_stack` on those that the process's threads run on, and on their guards. */
void areas_mark_stacks(pid_t pid, struct areas *areas);
