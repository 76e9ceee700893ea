/* Samples by bytes, or by nanoseconds. They are cut into stretches of `gap`, and one byte of each,
 * at a random place, stands for its whole stretch. That has no bias, and unlike independent gaps it
 * keeps a thread's total right to within one stretch. */
#pragma once

#include "track/maps.h"

DEFINE_HASH(tallies, u64, struct tally, MAX_TALLIES);

/* How many bytes an event of this size stands for. Mostly 0, as it is not sampled. */
SHARED_INLINE u64 sampler_weigh(struct sampler *sampler, u64 size, u64 gap)
{
    u64 weight = 0;

    if (size >= gap)
        return size;
    /* Less than a gap holds two points at most. A new sampler first has to draw one. */
    for (int point = 0; point < 3 && sampler->until_point < size; point++) {
        u64 place = bpf_get_prandom_u32() * gap >> 32;

        weight += sampler->stretch;
        sampler->until_point += sampler->after_point + place;
        sampler->after_point = gap - place;
        sampler->stretch = gap;
    }
    sampler->until_point -= size;
    return weight;
}

/* How many things of this size a weight is, rounded at random. */
SHARED_INLINE u64 sampler_count(u64 weight, u64 size)
{
    return weight == size ? 1 : (weight + bpf_get_prandom_u32() % size) / size;
}

/* Null, and counted, if there is no room. */
SHARED_INLINE struct tally *tally_of(const struct thread_key *thread, u64 key)
{
    struct tally *tally = find_or_add(&tallies, &key);

    if (tally)
        tally->thread = *thread;
    else
        count(untallied, 1);
    return tally;
}
