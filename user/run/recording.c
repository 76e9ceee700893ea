#include "run/recording.h"

#include "base/clock.h"
#include "base/log.h"
#include "run/notes.h"
#include "run/summary.h"
#include "run/reclaim.h"
#include "event/wall.h"

#define MAX_DRAINS 4

static void finish(struct recording *recording, struct results *results)
{
    if (recording->prober)
        prober_finish(recording->prober, &results->probes);
    collector_finish(recording->collector);
    if (recording->monitor)
        results->status = monitor_finish(recording->monitor);
}

/* What is still in the ring buffer after this belongs to the next period. */
static void catch_up(struct recording *recording, struct results *results)
{
    int drains = 0;

    do
        collector_drain(recording->collector);
    while (recording->collector->is_behind && ++drains < MAX_DRAINS);
    kernel_hold_records(recording->collector->kernel);
    overhead_read(&recording->collector->overhead);
    collector_update(recording->collector);
    if (recording->prober)
        results->probes = prober_totals(recording->prober);
}

struct results recording_gather(struct recording *recording, struct table *earlier_counts)
{
    const struct options *options = recording->options;
    struct collector *collector = recording->collector;

    if (!recording->end_ns)
        collector_walk_deferred_waits(collector);

    u64 end = recording->end_ns ?: now_ns();
    u64 start_time = clock_ns(CLOCK_REALTIME) - (now_ns() - recording->period_start_ns);
    struct results results = {.options = options,
                              .collector = collector,
                              .start_ns = recording->start_ns,
                              .period_start_ns = recording->period_start_ns,
                              .duration_ns = end - recording->period_start_ns};

    (recording->end_ns ? finish : catch_up)(recording, &results);
    results.cpu =
        (struct cpu_totals){collector->totals.ticks - recording->cpu_before.ticks,
                            collector->overhead.cpu.total_ns - recording->cpu_before.accounted_ns};
    if (options->features.count_calls)
        calls_collect(collector, &results.calls);
    results.calls.without_stack = recording->calls_without_stack += results.calls.without_stack;
    memory_watch_give_values(&collector->memory,
                             probe_totals_saw_frees(&results.probes, &options->probes), NO_SLOT);
    if (options->features.wall)
        wall_give_values(collector, recording->start_ns, end);
    if (!options_have_periods(options))
        log_progress("naming frames");
    for (int event = 0; event < EVENT_COUNT; event++) {
        if (!options->events[event])
            continue;

        struct profile *profile =
            event_profile(collector, event, NS_PER_SECOND / options->frequency);

        profile->start_time_ns = start_time;
        /* Periods must follow each other without a gap, whatever they hold. */
        profile->duration_ns = options_have_periods(options) ? results.duration_ns
                                                             : results_covered_ns(&results, event);
        results.profiles[event] = profile;
    }
    notes_gather(&results, earlier_counts);
    return results;
}

void recording_next_period(struct recording *recording, struct results *results)
{
    recording->period_start_ns += results->duration_ns;
    recording->cpu_before.ticks += results->cpu.ticks;
    recording->cpu_before.accounted_ns += results->cpu.accounted_ns;
    results_free(results);
    if (sweep_end_period(recording->collector) && recording->monitor)
        monitor_forget_names(recording->monitor);
}

void recording_print_totals(const struct recording *recording, const struct results *last)
{
    const struct totals *totals = &recording->collector->totals;
    struct results whole = {.options = last->options,
                            .collector = last->collector,
                            .start_ns = last->start_ns,
                            .cpu = {totals->ticks, recording->collector->overhead.cpu.total_ns},
                            .probes = last->probes,
                            .calls.without_stack = recording->calls_without_stack};

    log_info("%s: recorded for %s", recording->collector->description,
             units_duration(recording->end_ns - recording->start_ns).text);
    if (recording->options->events[EVENT_CPU])
        summary_print_samples(totals);
    notes_gather(&whole, NULL);
    for (int event = 0; event < EVENT_COUNT; event++)
        notes_print(&whole.memory_notes[event]);
    notes_print_all(&whole);
    summary_print_cost(&whole);
    results_free(&whole);
}
