#include "base/ranges.h"

#include "base/array.h"

#include <search.h>

/* Ranges that overlap are equal, so a search finds one of those that overlap its key. */
static int by_address(const void *left, const void *right)
{
    const struct range *a = left, *b = right;

    return (a->start >= b->end) - (a->end <= b->start);
}

static struct range *find_any(const struct ranges *ranges, u64 start, u64 end)
{
    struct range key = {start, end};
    struct range **found = start < end ? tfind(&key, &ranges->root, by_address) : NULL;

    return found ? *found : NULL;
}

const struct range *ranges_first(const struct ranges *ranges, u64 start, u64 end)
{
    const struct range *first = NULL;

    for (const struct range *found; (found = find_any(ranges, start, end)); end = found->start)
        first = found;
    return first;
}

static void insert(struct ranges *ranges, u64 start, u64 end, const void *value)
{
    struct range *range = alloc_zeroed(sizeof(*range) + ranges->value_size);

    range->start = start;
    range->end = end;
    memcpy(range->value, value, ranges->value_size);
    if (!tsearch(range, &ranges->root, by_address))
        abort();
    ranges->count++;
}

static void erase(struct ranges *ranges, struct range *range)
{
    tdelete(range, &ranges->root, by_address);
    free(range);
    ranges->count--;
}

void ranges_clear(struct ranges *ranges, u64 start, u64 end)
{
    for (struct range *range; (range = find_any(ranges, start, end));) {
        u64 old_end = range->end;

        if (range->start < start) {
            range->end = start;
            if (old_end > end)
                insert(ranges, end, old_end, range->value);
        } else if (old_end > end) {
            range->start = end;
        } else {
            erase(ranges, range);
        }
    }
}

static struct range *equal_at(const struct ranges *ranges, u64 address, const void *value)
{
    struct range *range = find_any(ranges, address, address + 1);

    return range && memcmp(range->value, value, ranges->value_size) == 0 ? range : NULL;
}

void ranges_set(struct ranges *ranges, u64 start, u64 end, const void *value)
{
    if (start >= end)
        return;
    ranges_clear(ranges, start, end);

    struct range *below = equal_at(ranges, start - 1, value), *above = equal_at(ranges, end, value);

    if (below && above) {
        end = above->end;
        erase(ranges, above);
    }
    if (below)
        below->end = end;
    else if (above)
        above->start = start;
    else
        insert(ranges, start, end, value);
}

void ranges_free(struct ranges *ranges)
{
    tdestroy(ranges->root, free);
    *ranges = (struct ranges){.value_size = ranges->value_size};
}
