/* Tells a change between two profiles from what sampling alone would give. */
#pragma once

#include "profile/profile.h"

#define NOISE_DEVIATIONS 3

struct noise {
    double unit;
    s64 total_before;
    s64 total_after;
};

/* What one sample is worth. 0 if the values are not sampled. */
double noise_unit(const struct profile *profile, u32 type);

/* Of a comparison's default sample type. */
struct noise noise_of(const struct profile *profile);

bool noise_covers(const struct noise *noise, s64 before, s64 after);
