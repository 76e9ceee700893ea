/* Levels, such as the memory in use, when profiles are added up. Those of different processes add.
 * Of one process only the last counts, or for a peak the highest. */
#pragma once

#include "profile/combine.h"

struct levels {
    ARRAY(struct held_levels *) held;
    u32 nameless_parts; /* that have levels and do not say of which process */
    bool has_dropped_some;
};

/* Moves the part's levels here. The rest of it can then be added as it is. */
void levels_take(struct levels *levels, struct profile *part);

/* Adds those that count. */
enum combine_result levels_add_to(const struct levels *levels, struct combination *sum);

void levels_free(struct levels *levels);
