/* Reads the target field by field, through a cache that lasts for one walk. A read of the target
 * costs about the same for 1 KiB as for a word, and the next field or frame is near. */
#pragma once

#include "walk/world.h"

#define PEEK_LINES 64
#define PEEK_LINE_SIZE 256
#define PEEK_BLOCK_LINES 4 /* the most that one read brings */
#define PEEK_BLOCK_SIZE (PEEK_BLOCK_LINES * PEEK_LINE_SIZE)

struct peek_cache {
    u64 salt;       /* of the tags, so that a new one empties the cache */
    u64 unreadable; /* a bit for each line */
    u64 tags[PEEK_LINES];
    u64 lines[PEEK_LINES + 1][PEEK_LINE_SIZE / 8]; /* the last is for the verifier's sums */
};

SHARED_INLINE void peek_forget(struct peek_cache *cache)
{
    cache->salt = hash_mix(cache->salt, 1);
}

/* The lines of a block are neighbours in the cache too. */
SHARED_INLINE u64 peek_line_of(u64 address)
{
    return (address + (address / PEEK_LINES & -(u64)PEEK_BLOCK_SIZE)) / PEEK_LINE_SIZE % PEEK_LINES;
}

int peek_fill_line(struct peek_cache *cache, u64 address);
int peek_fill_block(struct peek_cache *cache, u64 address);

/* The bytes from `address` to the end of its aligned word. What cannot be read is 0. Inline, as a
 * kernel that guards returns makes a call cost ten times as much as a hit. */
SHARED_INLINE u64 peek_word(struct peek_cache *cache, u64 address, bool wants_block)
{
    u64 line = peek_line_of(address);

    if (cache->tags[line] != ((address & -(u64)PEEK_LINE_SIZE) ^ cache->salt))
        wants_block ? peek_fill_block(cache, address) : peek_fill_line(cache, address);
    return cache->lines[line][address % PEEK_LINE_SIZE / 8] >> (address % 8 * 8);
}

/* Up to a line's worth of bytes from an aligned address, until the next peek. One look-up then
 * serves several fields. Null if they cannot be read, or lie in two blocks. */
SHARED_INLINE const u64 *peek_span(struct peek_cache *cache, u64 address, u64 size)
{
    u64 line = peek_line_of(address), last = address + size - 1;

    if ((address ^ last) >= PEEK_BLOCK_SIZE)
        return NULL;
    if (cache->tags[line] != ((address & -(u64)PEEK_LINE_SIZE) ^ cache->salt) ||
        cache->tags[peek_line_of(last)] != ((last & -(u64)PEEK_LINE_SIZE) ^ cache->salt))
        peek_fill_block(cache, address);
    return cache->unreadable >> line & 1 ? NULL : &cache->lines[line][address % PEEK_LINE_SIZE / 8];
}

/* For the address that was peeked at last. */
SHARED_INLINE bool peek_was_readable(const struct peek_cache *cache, u64 address)
{
    return !(cache->unreadable >> peek_line_of(address) & 1);
}

SHARED_INLINE u64 peek_unaligned(struct peek_cache *cache, u64 address)
{
    u64 low = peek_word(cache, address, false);

    return low | peek_word(cache, (address + 7) & -8ULL, false) << (-address % 8 * 8);
}

/* Each field must be aligned to its size. */
#define peek(capture, address) peek_word(&(capture)->peeks, address, false)
#define peek32(capture, address) ((u32)peek(capture, address))
#define peek16(capture, address) ((u16)peek(capture, address))
#define peek8(capture, address) ((u8)peek(capture, address))

/* Eight bytes from any address. */
#define peek_bytes(capture, address) peek_unaligned(&(capture)->peeks, address)

/* For a word whose neighbours on either side are wanted next, as on a stack. */
#define peek_block(capture, address) peek_word(&(capture)->peeks, address, true)

SHARED_INLINE bool could_be_pointer(u64 word)
{
    const u64 lowest = 1 << 16;

    return word - lowest < POINTER_LIMIT - lowest && word % 8 == 0;
}
