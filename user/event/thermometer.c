#include "event/thermometer.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "base/units.h"

#define FIRST_STEP_NS (10 * NS_PER_MS)
#define WINDOW_PARTS 5 /* the start and the end are one part each */
#define MIN_TICKS 20
#define MIN_SERIES_PARTS 10 /* one with less of all scripts' ticks is not shown */
#define SHOWN_FUNCTIONS 5

struct window {
    u32 first, end;
};

struct interpreted_function {
    const char *description;
    u64 ticks;
};

static void halve(u64 *counts, size_t width)
{
    for (size_t step = 0; step < THERMOMETER_STEPS; step++) {
        for (size_t i = 0; i < width; i++) {
            u64 count = counts[step * width + i];

            counts[step * width + i] = 0;
            counts[step / 2 * width + i] += count;
        }
    }
}

static u64 step_at(struct thermometer_series *series, u64 time)
{
    if (!series->step_ns)
        *series = (struct thermometer_series){time, FIRST_STEP_NS,
                                              .interpreted = TABLE_OF(u64[THERMOMETER_STEPS])};

    u64 elapsed = time - MIN(time, series->start);

    for (; elapsed / series->step_ns >= THERMOMETER_STEPS; series->step_ns *= 2) {
        halve((u64 *)series->ticks, TIER_COUNT);
        for (EACH_ID(id, &series->interpreted))
            halve(table_value(&series->interpreted, id), 1);
    }
    return elapsed / series->step_ns;
}

static const struct function *function_of(const struct engine *engine, const struct sample *sample)
{
    size_t count;
    const u32 *ids =
        stacks_frames(&engine->stacks, traces_get(&engine->traces, sample->trace).stack, &count);

    for (const u32 *id = ids; id < ids + count; id++) {
        const struct stored_frame *frame = table_key(&engine->stacks.frames, *id, NULL);
        const struct function *function = (const void *)frame->object;

        if (frame->kind == FRAME_SCRIPT &&
            (sample->tier.series != SERIES_OF_GUESTS || function->role >= ROLE_GUEST))
            return function;
    }
    return NULL;
}

void thermometer_add(struct thermometer *thermometer, const struct engine *engine,
                     const struct sample *sample)
{
    struct thermometer_series *series = &thermometer->series[sample->tier.series];

    if (!sample->tier.tier)
        return;

    u64 step = step_at(series, sample->time);
    const struct function *function =
        sample->tier.tier == TIER_INTERPRETED ? function_of(engine, sample) : NULL;
    SCOPED struct buffer text = {0};

    series->ticks[step][sample->tier.tier] += sample->ticks;
    if (!function)
        return;
    buffer_printf(&text, "%s  %s", function->name, text_base_name(function->file));
    if (function->first_line)
        buffer_printf(&text, ", from line %u", function->first_line);
    ((u64 *)table_put(&series->interpreted, text.data, text.size, NULL))[step] += sample->ticks;
}

/* Of the tiers from `first` to `last`. */
static u64 ticks_in(const struct thermometer_series *series, struct window window, enum tier first,
                    enum tier last)
{
    u64 sum = 0;

    for (u32 step = window.first; step < window.end; step++)
        for (enum tier tier = first; tier <= last; tier++)
            sum += series->ticks[step][tier];
    return sum;
}

static u64 script_ticks(const struct thermometer_series *series, struct window window)
{
    return ticks_in(series, window, TIER_INTERPRETED, TIER_OPTIMIZED);
}

static int by_ticks(const void *left, const void *right)
{
    const struct interpreted_function *a = left, *b = right;

    return ORDER(b->ticks, a->ticks) ?: strcmp(a->description, b->description);
}

static void print_interpreted(const struct thermometer_series *series, struct window end)
{
    SCOPED ARRAY(struct interpreted_function) functions = {0};

    for (EACH_ID(id, &series->interpreted)) {
        const u64 *steps = table_value(&series->interpreted, id);
        u64 ticks = 0;

        for (u32 step = end.first; step < end.end; step++)
            ticks += steps[step];
        if (ticks)
            array_push(&functions, {table_key(&series->interpreted, id, NULL), ticks});
    }
    array_sort(&functions, by_ticks);
    if (functions.count)
        log_plain("  %6s  %6s  %s", "", "", "still interpreted:");
    for (size_t i = 0; i < MIN(functions.count, SHOWN_FUNCTIONS); i++)
        log_plain("  %6s  %5.1f%%    %s", "",
                  units_percent(functions.items[i].ticks, script_ticks(series, end)),
                  functions.items[i].description);
}

static void print_series(const struct thermometer_series *series, const char *subject)
{
    struct window start = {0, 0}, end = {THERMOMETER_STEPS, THERMOMETER_STEPS};
    u64 wanted = script_ticks(series, (struct window){0, THERMOMETER_STEPS}) / WINDOW_PARTS;

    while (script_ticks(series, start) < wanted)
        start.end++;
    while (script_ticks(series, end) < wanted)
        end.first--;
    log_plain("%s", "");
    log_plain("  %6s  %6s  tier of %s, in the first and the last fifth of its ticks", "start",
              "end", subject);
    for (enum tier tier = TIER_OPTIMIZED; tier >= TIER_INTERPRETED; tier--)
        log_plain("  %5.1f%%  %5.1f%%  %s",
                  units_percent(ticks_in(series, start, tier, tier), script_ticks(series, start)),
                  units_percent(ticks_in(series, end, tier, tier), script_ticks(series, end)),
                  tier_name(tier));
    print_interpreted(series, end);
}

void thermometer_print(const struct thermometer *thermometer)
{
    static const char *const subjects[TIER_SERIES_COUNT] = {"the guests' code", "the VM's code",
                                                            "the scripts' code"};
    const struct window whole = {0, THERMOMETER_STEPS};
    u64 all = 0;

    for (int id = 0; id < TIER_SERIES_COUNT; id++)
        all += script_ticks(&thermometer->series[id], whole);
    for (int id = 0; id < TIER_SERIES_COUNT; id++) {
        const struct thermometer_series *series = &thermometer->series[id];

        if (script_ticks(series, whole) >= MAX(MIN_TICKS, all / MIN_SERIES_PARTS) &&
            (id != SERIES_OF_SCRIPTS || ticks_in(series, whole, TIER_BASELINE, TIER_OPTIMIZED)))
            print_series(series, subjects[id]);
    }
}

void thermometer_free(struct thermometer *thermometer)
{
    for (int id = 0; id < TIER_SERIES_COUNT; id++)
        table_free(&thermometer->series[id].interpreted);
    *thermometer = (struct thermometer){0};
}
