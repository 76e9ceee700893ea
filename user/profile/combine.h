/* Adds profiles up, and sets one against another. */
#pragma once

#include "profile/profile.h"

enum combine_result {
    COMBINED,
    NO_COMMON_TYPE,
    SUM_TOO_LARGE,
};

struct combination {
    struct profile *profile; /* null until the first is added */
    struct table mappings;   /* the same file may lie elsewhere in each profile */
    s64 totals[MAX_SAMPLE_TYPES];
    s64 counted_since; /* unless 0, the parts' samples get it as PROFILE_SINCE_LABEL */
};

/* Whether it says how much time one of its `samples` stands for. Folded stacks do not. */
bool profile_has_rate(const struct profile *profile);

/* Whether their `samples` can be added: both have the same rate of the same event, or no rate. */
bool profiles_count_alike(const struct profile *a, const struct profile *b);

/* The sum keeps the sample types that all its parts have. A part of the base makes it a
 * comparison. `source`, unless null, goes before each of the part's comments. */
enum combine_result combination_add(struct combination *sum, const struct profile *part,
                                    bool is_base, const char *source);

/* Scales each sample type of the base to the total of the other side. False if that is too large.
 */
bool combination_normalize(struct combination *sum);

void combination_free(struct combination *sum);
