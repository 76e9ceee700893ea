/* Memory over time, in fixed space: when the steps run out, each becomes twice as long. A step
 * keeps its highest value, so no peak is lost. A zeroed timeline is empty. */
#pragma once

#include "types.h"

#define TIMELINE_STEPS 512

enum series {
    SERIES_RESERVED,
    SERIES_COMMITTED,
    SERIES_RESIDENT,
    SERIES_COUNT,
};

extern const char *const series_names[SERIES_COUNT];

struct series_values {
    u64 highest[TIMELINE_STEPS];
    size_t count;
    u64 last;
    u64 peak;
    u64 peak_ns;
};

struct timeline {
    u64 step_ns;
    struct series_values series[SERIES_COUNT];
};

/* A value holds until the next. Times count from the start of the recording. */
void timeline_record(struct timeline *timeline, enum series series, u64 time_ns, u64 value);
