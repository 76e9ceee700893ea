#include "serve/sums.h"

#include "base/clock.h"
#include "base/text.h"

#define PART_NS (10 * NS_PER_SECOND)

static bool is_of_a_moment(const struct profile *profile, u32 type)
{
    const char *name = profile_string(profile, profile->sample_types[type].name);

    return text_starts_with(name, "inuse_") || text_ends_with(name, "reserved_space") ||
           text_ends_with(name, "committed_space");
}

static bool has_any_value(void *profile, const void *key, void *values)
{
    s64 any = 0;

    (void)key;
    for (u32 type = 0; type < ((const struct profile *)profile)->sample_type_count; type++)
        any |= ((const s64 *)values)[type];
    return any;
}

static void forget_the_moment(struct combination *sum)
{
    struct profile *profile = sum->profile;
    bool has_changed = false;

    profile->comments.count = 0;
    for (u32 type = 0; type < profile->sample_type_count; type++) {
        if (!is_of_a_moment(profile, type))
            continue;
        has_changed = true;
        for (u32 id = 0; id < profile_sample_count(profile); id++)
            ((s64 *)table_value(&profile->samples, id))[type] = 0;
    }
    if (has_changed)
        table_sweep(&profile->samples, has_any_value, profile);
}

void sum_add(struct combination *sum, const struct profile *slice)
{
    if (sum->profile)
        forget_the_moment(sum);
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
