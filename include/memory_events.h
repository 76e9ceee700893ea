/* What BPF and user space share for the events heap, rss and vmem. */
#pragma once

#include "record.h"

#define MAX_TALLIES 262144
#define MAX_SAMPLED_BLOCKS (1 << 18)
#define MAX_EXACT_BLOCKS (1 << 22)
#define MAX_HEAP_SAMPLE (1ULL << 30)
#define MAPPING_NAME_SIZE 80

enum tally_value {
    TALLY_ALLOC_OBJECTS,
    TALLY_ALLOC_BYTES,
    TALLY_INUSE_OBJECTS,
    TALLY_INUSE_BYTES,
    TALLY_FAULTS,
    TALLY_RESIDENT_GROWTH,
    TALLY_RUNNING,                     /* enum wall_state follows */
    TALLY_COUNTED = TALLY_RUNNING + 4, /* for budgets: one counter, with a key of its own */
    TALLY_COUNT,
};

/* What one stack of one thread was charged. Keyed like the sample that holds the stack. */
struct tally {
    struct thread_key thread;
    u64 values[TALLY_COUNT];
    u64 counted_stack;
    u64 counted_slot;
};

/* The key of a stack's tally. One that could not be taken has the thread's own. */
SHARED_INLINE u64 tally_key(const struct thread_key *thread, u64 stack)
{
    return stack ?: hash_mix(thread->image, thread->start_time + thread->tid) | 1;
}

struct block_key {
    u64 image;
    u64 address; /* the top bit is set for a probe file's allocator, which may lie in malloc's */
};

/* A live block that was sampled, and what it stands for. */
struct block {
    u64 tally;
    u64 objects;
    u64 bytes;
    u64 time;
};

/* In place of a tally's key, for a block that was sampled in a window. */
#define BLOCK_IS_FROM_WINDOW 2

/* What a runtime's hook has found at a slow path of its heap. */
struct managed_allocation {
    u64 bytes;
    u64 object_size;
    u64 kind;             /* of the object; 0 if that is not known */
    u64 is_of_other_code; /* the stack did not allocate them */
};

/* A sample that only the tracer can add up: it is from a window, or its kind needs a name. */
struct block_record {
    u8 type;
    u8 runtime;
    u16 is_managed;
    u32 unused;
    struct thread_key thread;
    u64 window; /* 0 if its probe is in no windows */
    u64 time;
    u64 stack;
    u64 address; /* 0 in a runtime's own heap */
    u64 size;
    u64 bytes; /* that it stands for */
    u64 kind;
};

/* See bpf/track/sampler.h. */
struct sampler {
    u64 until_point;
    u64 after_point;
    u64 stretch;
};

struct fault_pacing {
    struct sampler sampler;
    u64 last_stack;
    u64 kernel_faults;
};

/* What a thread last did that tells at which address its resident memory grows. */
struct page_places {
    u64 fault_address;
    u64 faults;    /* the kernel's count of them, before that one */
    u64 chosen;    /* the address of its last mapping */
    u64 hint;      /* what it had asked for. The kernel takes a free one without a search */
    u64 populated; /* the bytes that have come in without a fault since */
};

/* One change of a count of resident pages. */
struct page_sample {
    u64 size;
    u64 weight; /* the bytes that it stands for; 0 if it is not sampled */
    u64 stack;
    u64 is_late; /* it is of earlier faults, as in Linux 6.1 */
};

enum page_change {
    PAGES_GROWN,
    PAGES_RELEASED,
    PAGES_MOVED,
};

struct pages_record {
    u8 type;
    u8 change;
    u16 unused[3];
    u64 image;
    u64 start;
    u64 size;
    u64 stack; /* this and the next are for growth */
    u64 weight;
    u64 destination;
};

/* The kernel's kinds of resident page, in its order. */
enum page_kind {
    PAGES_FILE,
    PAGES_ANONYMOUS,
    PAGES_SWAPPED,
    PAGES_SHARED,
    PAGE_KIND_COUNT,
};

/* Taken under the lock on the mappings, so it is the order in which they really changed. */
struct mapping_order {
    u64 sequence;    /* from 1, in each image */
    u64 total_pages; /* the kernel's counters after the change, or 0 */
    u64 data_pages;
    u64 program_break;
    u64 child_image;
};

enum mapping_call {
    CALL_NONE,
    CALL_MMAP,
    CALL_MUNMAP,
    CALL_MREMAP,
    CALL_MPROTECT,
    CALL_BRK,   /* arguments: where the heap starts */
    CALL_SHMAT, /* the fourth argument is the segment's size, or 0 */
    CALL_SHMDT,
    CALL_NAME, /* prctl(PR_SET_VMA) */
    CALL_FORK,
    /* The arguments of these two are a mapping's start, its end and its enum area_flag. */
    CALL_EXEC,    /* one for each mapping */
    CALL_IMPLIED, /* the kernel's own doing: a stack grew, or it mapped a page for uprobes */
};

/* Those below 16 are the kernel's own bits. */
enum area_flag {
    AREA_READ = 1,
    AREA_WRITE = 2,
    AREA_EXECUTE = 4,
    AREA_ANY_ACCESS = 7,
    AREA_SHARED = 8,
    AREA_FILE = 16,
    AREA_SPECIAL = 32, /* the kernel's, such as the vDSO */
    AREA_SEGMENT = 64, /* System V shared memory */
    AREA_GROWS = 256,
};

struct mapping_record {
    u8 type;
    u8 call;
    u16 unused[3];
    struct thread_key thread;
    u64 time;
    u64 stack; /* the key of its sample, or 0 */
    struct mapping_order order;
    s64 result;
    u64 arguments[5];
    char name[MAPPING_NAME_SIZE]; /* sent for CALL_NAME only */
};
