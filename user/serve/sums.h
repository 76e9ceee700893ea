/* Adds up slices. What has happened is summed; what is there at a moment, such as the heap in use,
 * is the last slice's, and so are the notes. */
#pragma once

#include "profile/combine.h"

#define RECENT_PARTS 6

void sum_add(struct combination *sum, const struct profile *slice);

/* How many stacks, frames and names it holds. */
size_t sum_size(const struct combination *sum);

/* About the last minute. */
struct recent {
    struct combination parts[RECENT_PARTS]; /* the oldest first; the last ones may be empty */
};

void recent_add(struct recent *recent, const struct profile *slice);
struct combination recent_sum(const struct recent *recent);
