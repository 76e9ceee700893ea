/* A few named numbers. There may be 100,000 such sets, so one takes only the room that it needs. */
#pragma once

#include "types.h"

enum measure_kind {
    MEASURE_PHASE, /* these two are CPU time, in ns */
    MEASURE_TIER,
    MEASURE_COUNTER,
    MEASURE_GAUGE, /* how much there is now */
    MEASURE_MEMORY,
    MEASURE_KIND_COUNT,
};

struct measure {
    const char *name; /* outlives the set */
    u64 value;
    u64 base; /* a counter's, at attach */
    enum measure_kind kind;
};

struct measures {
    struct measure *items;
    size_t count;
};

struct measure *measures_find(const struct measures *measures, enum measure_kind kind,
                              const char *name);

/* Adds it, at 0, if it is new. */
struct measure *measures_get(struct measures *measures, enum measure_kind kind, const char *name);

void measures_add(struct measures *sum, const struct measures *more, bool with_gauges);
void measures_free(struct measures *measures);

static inline u64 measure_value(const struct measure *measure)
{
    return measure && measure->value > measure->base ? measure->value - measure->base : 0;
}
