#include "profile/noise.h"

double noise_unit(const struct profile *profile, u32 type)
{
    const char *unit = profile_string(profile, profile->sample_types[type].unit);

    if (profile_find_sample_type(profile, "samples") == (int)type)
        return profile_has_fractions(profile, type) ? 0 : 1;
    if (strcmp(unit, profile_string(profile, profile->period_type.unit)) == 0 &&
        profile->period > 1)
        return (double)profile->period;
    return 0;
}

struct noise noise_of(const struct profile *profile)
{
    struct noise noise = {.unit = noise_unit(profile, profile->default_sample_type)};

    profile_for_each_sample (sample, profile)
        *(profile_is_base(profile, sample.label_set) ? &noise.total_before : &noise.total_after) +=
            sample.values[profile->default_sample_type];
    return noise;
}

/* A function's part of the samples is binomial. Their total is steadier than a Poisson count, as a
 * timer gives it: a tick is in doubt only where a burst of work starts or ends. */
static double variance(const struct noise *noise, s64 value, s64 total)
{
    const double doubt_of_total = 0.25;
    double share = total ? (double)value / (double)total : 0;

    return noise->unit * (double)value * (1 - share + doubt_of_total * share);
}

bool noise_covers(const struct noise *noise, s64 before, s64 after)
{
    double change = (double)after - (double)before;

    return before != after && change * change <= NOISE_DEVIATIONS * NOISE_DEVIATIONS *
                                                     (variance(noise, before, noise->total_before) +
                                                      variance(noise, after, noise->total_after));
}
