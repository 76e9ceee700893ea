/* Reads the target's memory while it runs. */
#pragma once

#include "base/buffer.h"

#include <sys/types.h>

struct memory {
    pid_t tid; /* reads fail once this thread has ended; with 0, only the pieces are read */
    /* Pieces that BPF copied, each a struct memory_piece and its bytes. They come first. */
    const void *pieces;
    size_t pieces_size;
    struct page_cache *cache;       /* may be null */
    const struct memory_file *file; /* may be null; it is read in place of the thread */
};

/* For many small reads that may all be as of the first. The caller frees its cache. */
struct memory memory_cached(const struct memory *memory);
void page_cache_forget(struct page_cache *cache);
void page_cache_free(struct page_cache *cache);

/* The same process, as it is now. */
static inline struct memory memory_live(const struct memory *memory)
{
    return (struct memory){.tid = memory->tid, .file = memory->file};
}

bool memory_read(const struct memory *memory, u64 address, void *to, size_t size);

/* 0 if it cannot be read. */
u64 memory_word(const struct memory *memory, u64 address);
u32 memory_u32(const struct memory *memory, u64 address);
u16 memory_u16(const struct memory *memory, u64 address);

/* Appends to a buffer, which is left as it was on failure. */
bool memory_append(const struct memory *memory, u64 address, size_t size, struct buffer *to);

/* Appends a C string, or its first `limit` bytes. False if it cannot be read. */
bool memory_append_text(const struct memory *memory, u64 address, size_t limit, struct buffer *to);
