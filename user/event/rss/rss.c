/* The event rss: the stacks at which resident memory grew. BPF tallies them, and tells where the
 * pages are, so that those which go again can be taken back. */
#include "base/log.h"
#include "event/event.h"
#include "event/rankings.h"
#include "event/rss/residents.h"

/* Each exec brings in a few pages at addresses that nothing tells. */
#define USUAL_UNPLACED_BYTES (1 << 20)

#if HAS_FAULT_TRACEPOINTS
#define FAULT_PROGRAMS "on_user_fault", "on_kernel_fault"
#else
#define FAULT_PROGRAMS "on_fault"
#endif

enum {
    FAULTS,
    RESIDENT_GROWTH,
    RESIDENT_SPACE,
};

struct rss {
    struct event event;
    struct residents residents;
};

static void require(struct features *features)
{
    features->rss = true;
}

static void open_rss(void *self)
{
    residents_init(&((struct rss *)self)->residents);
}

static void close_rss(void *self)
{
    residents_free(&((struct rss *)self)->residents);
}

static void on_record(void *self, enum record_type type, const void *record, size_t size)
{
    (void)size;
    if (type == RECORD_PAGES)
        residents_take(&((struct rss *)self)->residents, record);
}

/* A child that has ended holds nothing. A process that the user named shows what it last held. */
static void on_process(void *self, struct process *process, const struct process_record *record)
{
    struct residents *residents = &((struct rss *)self)->residents;

    if (record->event == PROCESS_EXEC)
        residents_forget(residents, record->previous_image);
    if (process->has_ended && !process->is_named)
        residents_forget(residents, process->image);
}

static void keep_stacks(void *self, struct sweep *sweep)
{
    residents_keep_stacks(&((struct rss *)self)->residents, sweep);
}

/* Once it is detached, a page can be released and come back for another stack, unseen. */
static bool knows_residents(const struct event *event)
{
    return !event_model(event)->overhead.of[COST_RSS].stopped_at;
}

static void read_rss(void *self)
{
    struct rss *rss = self;

    tallies_copy(&rss->event.shared->tallies, TALLY_FAULTS, RESIDENT_SPACE, &rss->event.sums);
    if (knows_residents(self))
        residents_read(&rss->residents, self, RESIDENT_SPACE);
}

static void describe(const void *self, struct profile *profile)
{
    if (!knows_residents(self))
        profile->default_sample_type = RESIDENT_GROWTH;
}

static void note_residents(struct rss *rss)
{
    const struct counters *kernel = &rss->event.shared->engine->totals.kernel;
    struct notes *notes = &rss->event.notes;

    if (!knows_residents(&rss->event))
        notes_add(notes,
                  "what was released after that is not known, so resident_space is left empty");
    notes_count(notes, kernel->lost_page_changes, "change",
                "of pages lost, as the tracer fell behind; resident_space may be off");
    if (kernel->unplaced_growth > USUAL_UNPLACED_BYTES)
        notes_add(notes,
                  "%s came in without a fault or an address, as for direct I/O, and resident_space "
                  "leaves that out",
                  units_size(kernel->unplaced_growth).text);
    if (rss->residents.unkept_bytes)
        notes_add(notes, "%s found no room, and resident_space leaves that out",
                  units_size(rss->residents.unkept_bytes).text);
}

static void add_notes(void *self, struct shared_notes *shared)
{
    struct event *event = self;

    (void)shared;
    events_note_stop(event->shared, COST_RSS, &event->notes);
    note_residents(self);
    notes_count(
        &event->notes, kernel_skipped_runs(event_model(event)->kernel, COST_RSS), "event",
        "for rss skipped by the kernel, in the target or elsewhere; their growth went to the next");
}

static void print_tables(const void *self)
{
    const struct event *event = self;
    struct short_text coverage = event_coverage(event);

    rankings_print_largest(event->profile, RESIDENT_SPACE, "still resident", "");
    rankings_print_largest(event->profile, RESIDENT_GROWTH, "resident growth", coverage.text);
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

static void find_growth(const void *self, struct growth *growth)
{
    rankings_find_growth(((const struct event *)self)->profile, RESIDENT_SPACE, "first touched by",
                         growth);
}

const struct event_ops rss_event = {
    .name = "rss",
    .size = sizeof(struct rss),
    .types = {[FAULTS] = {"faults", "count"},
              [RESIDENT_GROWTH] = {"resident_growth", "bytes"},
              [RESIDENT_SPACE] = {"resident_space", "bytes"}},
    .default_type = RESIDENT_SPACE,
    .has_levels = true,
    .is_memory = true,
    .tracepoints =
        (const char *const[]){FAULT_PROGRAMS, "on_address_chosen", "on_resident_change", NULL},
    .cost = {.source = COST_RSS, .samples_stacks = true, .least_elapsed_percent = 10},
    .require = require,
    .open = open_rss,
    .subscription = {.on_process = on_process, .on_record = on_record, .mark_in_use = keep_stacks},
    .read = read_rss,
    .describe = describe,
    .add_notes = add_notes,
    .print_tables = print_tables,
    .print_totals = print_totals,
    .find_growth = find_growth,
    .close = close_rss,
};
