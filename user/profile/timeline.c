#include "profile/timeline.h"

#include "base/alloc.h"
#include "base/clock.h"

#define FIRST_STEP_NS (4 * NS_PER_MS)

const char *const series_names[SERIES_COUNT] = {"reserved", "committed", "resident"};

static void double_steps(struct timeline *timeline)
{
    timeline->step_ns *= 2;
    for (struct series_values *values = timeline->series; values < timeline->series + SERIES_COUNT;
         values++) {
        for (size_t i = 0; i < values->count; i += 2)
            values->highest[i / 2] =
                MAX(values->highest[i], values->highest[MIN(i + 1, values->count - 1)]);
        values->count = (values->count + 1) / 2;
    }
}

void timeline_record(struct timeline *timeline, enum series series, u64 time_ns, u64 value)
{
    struct series_values *values = &timeline->series[series];

    timeline->step_ns = timeline->step_ns ?: FIRST_STEP_NS;
    while (time_ns / timeline->step_ns >= TIMELINE_STEPS)
        double_steps(timeline);
    if (!values->count)
        values->last = value;
    while (values->count <= time_ns / timeline->step_ns)
        values->highest[values->count++] = values->last;
    values->highest[values->count - 1] = MAX(values->highest[values->count - 1], value);
    values->last = value;
    if (value > values->peak) {
        values->peak = value;
        values->peak_ns = time_ns;
    }
}
