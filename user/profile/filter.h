/* Chooses samples by their labels. Of the values that are wanted for one label any will do; all
 * other conditions must hold together. */
#pragma once

#include "profile/profile.h"

struct condition {
    const char *key;
    const char *value; /* empty for samples without the label */
    bool is_negated;
};

struct filter {
    ARRAY(struct condition) conditions;
};

bool filter_passes(const struct filter *filter, const struct profile *profile, u32 label_set);

/* Removes the samples that do not pass. */
void filter_apply(const struct filter *filter, struct profile *profile);

/* A note for a profile that has been filtered. The caller frees it. */
char *filter_describe(const struct filter *filter, const struct profile *profile);
