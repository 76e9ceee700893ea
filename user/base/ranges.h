/* An interval map: ranges of addresses that do not overlap, each with a value. Neighbours whose
 * values have the same bytes become one. A zeroed map, with `value_size` set, is empty. */
#pragma once

#include "types.h"

struct ranges {
    void *root;
    size_t value_size;
    size_t count;
};

struct range {
    u64 start;
    u64 end;
    u64 value[];
};

/* The lowest range that overlaps these addresses, or null. Valid until the map changes. */
const struct range *ranges_first(const struct ranges *ranges, u64 start, u64 end);

void ranges_set(struct ranges *ranges, u64 start, u64 end, const void *value);
void ranges_clear(struct ranges *ranges, u64 start, u64 end);
void ranges_free(struct ranges *ranges);
