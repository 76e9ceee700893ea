/* The functions of a profile, ranked by their own share of one sample type. */
#pragma once

#include "profile/profile.h"

struct function_share {
    u32 function;
    s64 self;
    s64 total; /* with its callees; recursion counts once */
};

struct ranking {
    ARRAY(struct function_share) shares;
    s64 total;
};

void profile_rank_functions(const struct profile *profile, u32 sample_type,
                            struct ranking *ranking);
