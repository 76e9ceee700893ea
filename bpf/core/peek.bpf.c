#include "core/peek.h"

GLOBAL u64 peek_word(struct peek_cache *cache, u64 address)
{
    u64 start = address & -(u64)PEEK_LINE_SIZE;
    u64 line = (address / PEEK_LINE_SIZE + address / PEEK_LINE_SIZE / PEEK_LINES) % PEEK_LINES;

    /* A read that fails costs a page fault. */
    if (!cache || !could_be_pointer(start))
        return 0;
    if (!(cache->used >> line & 1) || cache->starts[line] != start) {
        read_target(cache->lines[line], PEEK_LINE_SIZE, start);
        cache->starts[line] = start;
        cache->used |= 1ULL << line;
    }
    return cache->lines[line][address % PEEK_LINE_SIZE / 8] >> (address % 8 * 8);
}
