/* The values of the label `tier`. */
#pragma once

#include "types.h"

enum tier {
    TIER_UNKNOWN,
    TIER_INTERPRETED,
    TIER_BASELINE,
    TIER_OPTIMIZED,
    TIER_RUNTIME, /* stubs, and the VM itself */
    TIER_COUNT,
};

/* A guest's interpreter may itself be optimised, so its tiers are not mixed with its host's. */
enum tier_series {
    SERIES_OF_GUESTS,
    SERIES_OF_COMPILED_FRAMES,
    SERIES_OF_SCRIPTS, /* of an interpreter whose compiler may be off */
    TIER_SERIES_COUNT,
};

struct tier_reading {
    enum tier tier;
    enum tier_series series;
};

/* The name of the counter. */
#define DEOPTIMIZATIONS "deoptimizations"

static inline const char *tier_name(enum tier tier)
{
    static const char *const names[TIER_COUNT] = {"", "interpreted", "baseline", "optimized",
                                                  "runtime"};

    return names[tier];
}
