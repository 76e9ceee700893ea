#include "serve/sums.h"

#include "base/clock.h"

#define PART_NS (10 * NS_PER_SECOND)

static void forget_the_moment(struct profile *profile)
{
    u32 levels = 0;

    profile->comments.count = 0;
    for (u32 type = 0; type < profile->sample_type_count; type++)
        levels |= (u32)profile_is_level(profile, type) << type;
    profile_clear_values(profile, levels, NULL, NULL);
}

void sum_add(struct combination *sum, const struct profile *slice)
{
    if (sum->profile)
        forget_the_moment(sum->profile);
    /* Totals guard against files from elsewhere. Over months, wall's could overflow. */
    memset(sum->totals, 0, sizeof(sum->totals));
    combination_add(sum, slice, false, NULL);
}

size_t sum_size(const struct combination *sum)
{
    const struct profile *profile = sum->profile;

    return profile ? (size_t)table_count(&profile->samples) + table_count(&profile->locations) +
                         table_count(&profile->label_sets) + table_count(&profile->strings)
                   : 0;
}

void recent_add(struct recent *recent, const struct profile *slice)
{
    struct combination *parts = recent->parts;
    size_t open = 0;

    while (open < RECENT_PARTS && parts[open].profile &&
           parts[open].profile->duration_ns >= PART_NS)
        open++;
    if (open == RECENT_PARTS) {
        combination_free(&parts[0]);
        memmove(parts, parts + 1, --open * sizeof(*parts));
        parts[open] = (struct combination){0};
    }
    sum_add(&parts[open], slice);
}

struct combination recent_sum(const struct recent *recent)
{
    struct combination sum = {0};

    for (size_t i = 0; i < RECENT_PARTS && recent->parts[i].profile; i++)
        sum_add(&sum, recent->parts[i].profile);
    return sum;
}
