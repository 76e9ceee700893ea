/* How warm a runtime was at the start and at the end, for the summary. */
#pragma once

#include "stack/engine.h"

#define THERMOMETER_STEPS 64

/* A zeroed one is empty. Its steps get twice as long whenever they are all used. */
struct thermometer_series {
    u64 start, step_ns;
    u64 ticks[THERMOMETER_STEPS][TIER_COUNT];
    struct table interpreted; /* from a function's description to its ticks in each step */
};

struct thermometer {
    struct thermometer_series series[TIER_SERIES_COUNT];
};

void thermometer_add(struct thermometer *thermometer, const struct engine *engine,
                     const struct sample *sample);
void thermometer_print(const struct thermometer *thermometer);

/* Leaves it empty. */
void thermometer_free(struct thermometer *thermometer);
