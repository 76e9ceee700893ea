#include "run/results.h"

#include <stdio.h>

static void notes_free(struct notes *notes)
{
    array_for_each (note, &notes->all)
        free(*note);
    array_free(&notes->all);
}

void results_free(struct results *results)
{
    for (int event = 0; event < EVENT_COUNT; event++) {
        profile_free(results->profiles[event]);
        notes_free(&results->memory_notes[event]);
    }
    notes_free(&results->sample_notes);
    notes_free(&results->probe_notes);
    array_free(&results->calls.rows);
}

int results_status(const struct results *results, bool is_delivered)
{
    return results->status ?: is_delivered && !results->probes.has_failed ? EXIT_DONE : EXIT_FAILED;
}

u64 results_covered_ns(const struct results *results, enum event event)
{
    static const enum cost_source sources[EVENT_COUNT] = {
        [EVENT_CPU] = COST_TICKS,   [EVENT_WALL] = COST_WALL, [EVENT_CALLS] = COST_PROBES,
        [EVENT_HEAP] = COST_PROBES, [EVENT_RSS] = COST_RSS,   [EVENT_VMEM] = COST_VMEM};
    u64 stop = results->collector->overhead.of[sources[event]].stopped_at;

    return stop ? MIN(stop - MIN(stop, results->period_start_ns), results->duration_ns)
                : results->duration_ns;
}

struct short_text results_coverage(const struct results *results, enum event event)
{
    u64 covered_ns = results_covered_ns(results, event);
    struct short_text out = {""};

    if (covered_ns < results->duration_ns)
        snprintf(out.text, sizeof(out.text), " in the first %.10s only",
                 units_duration(covered_ns).text);
    return out;
}
