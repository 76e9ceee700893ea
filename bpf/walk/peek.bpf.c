#include "walk/peek.h"

static __always_inline int fill(struct peek_cache *cache, u64 address, u64 count)
{
    u64 start = address & -(count * PEEK_LINE_SIZE), first = peek_line_of(start) & -count;
    u64 bits = ((1ULL << count) - 1) << first;

    if (!cache)
        return 0;
    for (u64 i = 0; i < count; i++)
        cache->tags[first + i] = (start + i * PEEK_LINE_SIZE) ^ cache->salt;
    cache->unreadable |= bits;
    /* A read that fails costs a page fault, unless its address is the kernel's. */
    if (read_target(cache->lines[first], count * PEEK_LINE_SIZE,
                    could_be_pointer(start) ? start : -(u64)SMALLEST_PAGE_SIZE))
        cache->unreadable &= ~bits;
    return 0;
}

GLOBAL int peek_fill_line(struct peek_cache *cache, u64 address)
{
    return fill(cache, address, 1);
}

GLOBAL int peek_fill_block(struct peek_cache *cache, u64 address)
{
    return fill(cache, address, PEEK_BLOCK_LINES);
}
