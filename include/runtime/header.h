/* Version 1 of the layout in tracer.h, as the walker reads it. That header needs libc, so BPF has
 * this copy; user/runtime/header/readings.c asserts that they agree. */
#pragma once

#include "types.h"

#define HEADER_MAX_ROOTS 8
#define HEADER_THREAD_BUCKETS 256
#define HEADER_MAX_COUNTERS 32

struct header_frame {
    u64 name;
    u64 file;
    u32 first_line;
    u32 line;
    u64 stack_pointer;
};

struct header_context {
    u64 frames;
    u32 depth;
    u32 capacity;
    u64 name;
    u64 heap_bytes;
    u64 stack_pointer;
    u64 serial;
    u64 is_open;
    u64 heap_peak;
}; /* its counters follow */

struct header_thread {
    u64 next;
    u64 id;
    u64 slot;
    u64 context;
    u64 phase;
    u64 tid;
    struct header_context own;
};

struct header_counters {
    u32 count;
    u32 lock;
    struct {
        u64 value;
        char name[56];
    } items[HEADER_MAX_COUNTERS];
};

#define HEADER_COUNTERS_OFFSET (HEADER_THREAD_BUCKETS * sizeof(u64))
#define HEADER_CHUNKS_OFFSET (HEADER_COUNTERS_OFFSET + sizeof(struct header_counters))
#define HEADER_CHUNK_CONTEXTS 32
#define HEADER_CONTEXT_SIZE (sizeof(struct header_context) + 8 * (HEADER_MAX_COUNTERS + 1))
#define HEADER_BUCKET(id) (((id)*0x9e3779b97f4a7c15ULL) >> 56)

/* A function record's address is a frame's, unless one of these marks it as a label's: the
 * address of a string, or of a context that has no name. */
#define HEADER_IS_TEXT (1ULL << 63)
#define HEADER_IS_UNNAMED (1ULL << 62)

enum header_event {
    HEADER_CLOSE,
    HEADER_THREAD_END,
    HEADER_EXIT,
    HEADER_QUESTION,
    HEADER_PUSH,
};

/* A report's first piece of memory is the root's counters. Its address is one of these, or that of
 * the counters if there is no more. */
#define HEADER_REPORT_CLOSED (1ULL << 63)
#define HEADER_REPORT_CHUNK (1ULL << 62)
#define HEADER_REPORT_THREAD (1ULL << 61)
#define HEADER_REPORT_AT_EXIT (1ULL << 60)

/* Each file that includes tracer.h has a pointer to a root. Most point at the same one. */
struct header_config {
    u64 count;
    u64 root_pointers[HEADER_MAX_ROOTS];
};
