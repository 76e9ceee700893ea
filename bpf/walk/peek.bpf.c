#include "walk/peek.h"

GLOBAL int peek_fill(struct peek_cache *cache, u64 start)
{
    if (!cache)
        return 0;

    u64 *line = cache->lines[peek_line_of(start)];

    cache->tags[peek_line_of(start)] = start ^ cache->salt;
    /* A read that fails costs a page fault. */
    if (could_be_pointer(start))
        read_target(line, PEEK_LINE_SIZE, start);
    else
        __builtin_memset(line, 0, PEEK_LINE_SIZE);
    return 0;
}
