/* Reads the target field by field, through a cache that lasts for one sample. A read of the target
 * costs about the same for a line as for a word, and the next field is near. */
#pragma once

#include "track/base.h"

#define PEEK_LINES 32
#define PEEK_LINE_SIZE 256

struct peek_cache {
    u64 salt; /* of the tags, so that a new one empties the cache */
    u64 tags[PEEK_LINES];
    u64 lines[PEEK_LINES][PEEK_LINE_SIZE / 8];
};

SHARED_INLINE void peek_forget(struct peek_cache *cache)
{
    cache->salt = hash_mix(cache->salt, 1);
}

SHARED_INLINE u64 peek_line_of(u64 address)
{
    return (address / PEEK_LINE_SIZE + address / PEEK_LINE_SIZE / PEEK_LINES) % PEEK_LINES;
}

int peek_fill(struct peek_cache *cache, u64 start);

/* The bytes from `address` to the end of its aligned word. What cannot be read is 0. Inline, as a
 * kernel that guards returns makes a call cost ten times as much as a hit. */
SHARED_INLINE u64 peek_word(struct peek_cache *cache, u64 address)
{
    u64 start = address & -(u64)PEEK_LINE_SIZE;

    if (cache->tags[peek_line_of(address)] != (start ^ cache->salt))
        peek_fill(cache, start);
    opaque(address);
    return cache->lines[peek_line_of(address)][address % PEEK_LINE_SIZE / 8] >> (address % 8 * 8);
}

/* Each field must be aligned to its size. */
#define peek(capture, address) peek_word(&(capture)->peeks, address)
#define peek32(capture, address) ((u32)peek(capture, address))
#define peek16(capture, address) ((u16)peek(capture, address))
#define peek8(capture, address) ((u8)peek(capture, address))

/* Eight bytes from any address. */
#define peek_bytes(capture, address) peek_unaligned(&(capture)->peeks, address)

SHARED_INLINE u64 peek_unaligned(struct peek_cache *cache, u64 address)
{
    u64 low = peek_word(cache, address);

    return low | peek_word(cache, (address + 7) & -8ULL) << (-address % 8 * 8);
}

SHARED_INLINE bool could_be_pointer(u64 word)
{
    const u64 lowest = 1 << 16, highest = 1ULL << 47;

    return word - lowest < highest - lowest && word % 8 == 0;
}
