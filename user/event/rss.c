/* The event rss: the stacks at which resident memory grew. BPF tallies them. */
#include "base/log.h"
#include "event/event.h"
#include "event/rankings.h"

static void require(struct features *features)
{
    features->rss = true;
}

static void read_rss(void *self)
{
    struct event *event = self;

    tallies_copy(&event->shared->tallies, TALLY_FAULTS, &event->sums);
}

static void add_notes(void *self, struct shared_notes *shared)
{
    struct event *event = self;

    (void)shared;
    events_note_stop(event->shared, COST_RSS, &event->notes);
    notes_count(
        &event->notes, kernel_skipped_runs(event_model(event)->kernel, COST_RSS), "event",
        "for rss skipped by the kernel, in the target or elsewhere; their growth went to the next");
}

static void print_tables(const void *self)
{
    const struct event *event = self;
    struct short_text coverage = event_coverage(event);

    rankings_print_largest(event->profile, event->ops->default_type, "resident growth",
                           coverage.text);
    rankings_print_threads(&event_model(event)->threads, THREAD_RESIDENT_GROWTH, THREAD_FAULTS,
                           "growth", "faults", coverage.text);
}

static void print_totals(const void *self)
{
    const struct events *events = ((const struct event *)self)->shared;
    const struct totals *totals = &events->engine->totals;

    log_info("rss%s: %s of growth in %s faults; %s sampled; resident was seen up to %s",
             event_coverage(self).text, units_size(totals->counts[THREAD_RESIDENT_GROWTH]).text,
             units_count(totals->counts[THREAD_FAULTS]).text,
             units_count(totals->kernel.fault_samples).text,
             units_size(events->footprint.timeline.series[SERIES_RESIDENT].peak).text);
}

const struct event_ops rss_event = {
    .name = "rss",
    .size = sizeof(struct event),
    .types = {{"faults", "count"}, {"resident_growth", "bytes"}},
    .default_type = 1,
    .is_memory = true,
    .tracepoints = (const char *const[]){"on_resident_change", NULL},
    .cost = {.source = COST_RSS, .samples_stacks = true, .least_elapsed_percent = 10},
    .require = require,
    .read = read_rss,
    .add_notes = add_notes,
    .print_tables = print_tables,
    .print_totals = print_totals,
};
