/* What the event heap says of itself: its notes, its tables and their uncertainty. */
#include "event/heap/heap.h"

#include "base/log.h"
#include "event/profiles.h"
#include "event/rankings.h"
#include "profile/describe.h"
#include "profile/hottest.h"

#include <math.h>
#include <stdio.h>

#define SHOWN_FUNCTIONS 8

/* Student's t for 95%, by the number of groups that have a window. */
static const double deviations[WINDOW_GROUPS + 1] = {0, 0, 12.7, 4.3, 3.2, 2.8, 2.6, 2.4};

/* How far the cost of a probe in the target is from the one that is reckoned with. */
#define COST_ERROR 0.05

/* `replicas` has the figure with each group left out. Returns a share of the figure, or a negative
 * number if there are too few windows to tell. */
static double uncertainty(const struct heap *heap, enum tally_value type, double figure,
                          const double replicas[WINDOW_GROUPS])
{
    struct window_sums windows = allocations_windows(&heap->allocations);
    double squares = 0;
    int groups = 0;

    for (int group = 0; group < WINDOW_GROUPS; group++) {
        groups += heap->allocations.groups[group].count > 0;
        squares += (replicas[group] - figure) * (replicas[group] - figure);
    }
    if (groups < 2 || figure <= 0)
        return -1;

    double by_chance = deviations[groups] * sqrt(squares * (groups - 1) / groups) / figure;

    return type == TALLY_ALLOC_BYTES && windows.cpu_ns > 0
               ? hypot(by_chance, COST_ERROR * windows.cost_ns / windows.cpu_ns)
               : by_chance;
}

static struct short_text write_uncertainty(double share)
{
    struct short_text out = {"unknown"};

    /* A margin of more than three digits says nothing. */
    if (share >= 1 && share <= 998)
        snprintf(out.text, sizeof(out.text), "%.0f times", ceil(1 + share));
    else if (share >= 0 && share < 1)
        snprintf(out.text, sizeof(out.text), "%.0f%%", ceil(100 * share));
    return out;
}

/* A profile of one sample type: as it is with each group left out, and last with none. */
static struct profile *replicate(const struct heap *heap, enum tally_value type)
{
    struct event_ops ops = {.name = "heap"};
    struct event replicas = {&ops, heap->event.shared, .sums = TABLE_OF(u64[WINDOW_GROUPS + 1])};

    for (u32 group = 0; group <= ALL_GROUPS; group++) {
        SCOPED_TABLE struct table sums = {.value_size = heap->event.sums.value_size};

        ops.types[group] = heap->event.ops->types[type];
        heap_add_up((struct heap *)heap, group, &sums);
        for (EACH_ID(row, &sums))
            event_sums(&replicas, table_u32_key(&sums, row))[group] =
                ((const u64 *)table_value(&sums, row))[type];
    }

    struct profile *profile = event_profile(&replicas);

    table_free(&replicas.sums);
    return profile;
}

static void print_estimates(const struct heap *heap, enum tally_value type, const char *heading)
{
    struct profile *profile = replicate(heap, type);
    double replicas[SHOWN_FUNCTIONS][WINDOW_GROUPS] = {0};
    SCOPED struct ranking all;

    profile_rank_functions(profile, ALL_GROUPS, RANK_BY_USER, &all);
    all.shares.count = MIN(all.shares.count, SHOWN_FUNCTIONS);
    for (u32 group = 0; group < WINDOW_GROUPS; group++) {
        SCOPED struct ranking without;

        profile_rank_functions(profile, group, RANK_BY_USER, &without);
        array_for_each (share, &without.shares)
            for (size_t i = 0; i < all.shares.count; i++)
                if (all.shares.items[i].function == share->function)
                    replicas[i][group] = (double)share->self;
    }
    for (size_t i = 0; i < all.shares.count && all.shares.items[i].self; i++) {
        const struct function_share *share = &all.shares.items[i];
        SCOPED char *function = profile_describe_function(profile, share->function);

        if (i == 0) {
            log_plain("%s", "");
            log_plain("  %11s  %9s  %11s  %s, by function", "self", "margin", "total", heading);
        }
        log_plain("  %11s  %9s  %11s  %s", units_size(share->self).text,
                  write_uncertainty(uncertainty(heap, type, (double)share->self, replicas[i])).text,
                  units_size(share->total).text, function);
    }
    profile_free(profile);
}

static void add_bytes(void *total, u32 trace, struct block_sums sums)
{
    (void)trace;
    *(double *)total += sums.bytes;
}

static void note_windows(struct heap *heap)
{
    const struct period *period = &heap->event.shared->period;
    struct window_sums windows = allocations_windows(&heap->allocations);
    struct notes *notes = &heap->event.notes;
    double totals[WINDOW_GROUPS + 1] = {0};
    u64 unreadable = 0, unread = 0;

    for (u32 group = 0; group <= ALL_GROUPS; group++)
        allocations_estimate(&heap->allocations, group,
                             (struct estimate_sink){add_bytes, &totals[group]});
    if (windows.count)
        notes_add(
            notes,
            "to keep within --max-overhead, the probes were in for %s window%s, %.1f%% of the "
            "time; alloc_* is an estimate (margin of its total: %s)",
            units_count(windows.count).text, units_plural(windows.count),
            units_percent(windows.open_ns, MAX(period->end_ns - period->start_ns, windows.open_ns)),
            write_uncertainty(uncertainty(heap, TALLY_ALLOC_BYTES, totals[ALL_GROUPS], totals))
                .text);
    else
        notes_add(notes, "to keep within --max-overhead, the probes went out, and no window of "
                         "them has come since; alloc_* leaves that time out");
    array_for_each (one, &heap->survivors.heaps) {
        unreadable += ((*one)->allocators & ALLOCATOR_OTHER) ||
                      ((*one)->failed_count && (*one)->census_count < 2);
        unread += (*one)->failed_count && (*one)->census_count >= 2;
    }
    if (heap_knows_use(heap))
        notes_add(notes, "inuse_* is what malloc's own records have grown by, shared among the "
                         "sampled blocks that stayed");
    notes_number(notes, unreadable, "program",
                 "left out of inuse_*: only the records of glibc and jemalloc 5.3 can be read. Use "
                 "-e rss, or --max-overhead 100%");
    notes_number(notes, unread, "heap",
                 "changed too fast for the last count, so inuse_* is from an earlier one");
}

static void note_own_heaps(struct event *event)
{
    const struct model *model = event_model(event);

    for (int id = 0; id < RUNTIME_COUNT; id++) {
        const struct runtime_ops *runtime = runtimes[id];
        bool has_slow_paths = spec_slow_paths_of(event->shared->probes, id) &
                              ~event->shared->period.probes.never_attached;

        if ((model->processes.seen_runtimes >> id & 1) && runtime->own_heap &&
            !(event->shared->probes->watches_objects && runtime->allocator))
            notes_add(&event->notes, "%s leaves out %s", has_slow_paths ? "inuse_*" : "this",
                      runtime->own_heap);
    }
}

void heap_add_notes(void *self, struct shared_notes *shared)
{
    struct heap *heap = self;
    struct event *event = self;
    struct notes *notes = &event->notes;
    const struct counters *kernel = &event->shared->engine->totals.kernel;
    const struct probe_spec *spec = event->shared->probes;
    section_set allocators = spec_sections(spec, 1U << SECTION_ALLOCATOR | 1U << SECTION_ALLOC |
                                                     1U << SECTION_SLOW_PATHS);
    u64 with_gap = 0;

    (void)shared;
    table_for_each (const struct process, process, &event_model(event)->processes.by_image)
        with_gap += process->missed_frees && !heap->windows_since;
    if (!(allocators & ~event->shared->period.probes.never_attached))
        notes_add(notes, "no allocator was found, as in a stripped static program; describe it "
                         "with [alloc], or use -e rss");
    note_own_heaps(event);
    if (heap->windows_since)
        note_windows(heap);
    if (!heap_knows_use(heap) && (!heap->allocations.has_managed || spec->ignores_frees))
        notes_add(notes, "frees were not watched to the end, so what is in use is not known, and "
                         "inuse_* is left empty");
    if (spec_has(spec, SECTION_ALLOC) && !spec_has(spec, SECTION_FREE) && !spec->ignores_frees)
        notes_add(notes, "there is no [free], so inuse_* leaves out the blocks of [alloc]");
    notes_number(
        notes, with_gap, "program",
        "lost the probes for a moment when a thread ended, so inuse_* leaves out their blocks");
    notes_count(notes, kernel->untracked_blocks, "block",
                "found no room, and inuse_* leaves them out; raise --heap-sample");
    notes_count(notes, kernel->unfinished_allocations, "allocation",
                "not counted: no return was seen, as after an exception");
    notes_count(notes, kernel->lost_blocks, "sample",
                "of the heap lost because the tracer fell behind, so alloc_* is too low");
}

void heap_print_tables(const void *self)
{
    const struct event *event = self;
    struct short_text coverage = event_coverage(event);

    if (((const struct heap *)self)->windows_since) {
        print_estimates(self, TALLY_INUSE_BYTES, "heap still in use");
        print_estimates(self, TALLY_ALLOC_BYTES, "heap allocated");
        return;
    }
    rankings_print_largest(event->profile, TALLY_INUSE_BYTES, "heap still in use", "");
    rankings_print_largest(event->profile, TALLY_ALLOC_BYTES, "heap allocated", coverage.text);
    rankings_print_threads(&event_model(event)->threads, THREAD_ALLOC_BYTES, THREAD_ALLOCS,
                           "allocated", "allocations", coverage.text);
}

void heap_print_totals(const void *self)
{
    const struct heap *heap = self;
    const struct events *events = heap->event.shared;
    const struct totals *totals = &events->engine->totals;
    u64 sums[TALLY_INUSE_BYTES + 1] = {0};

    profile_for_each_sample (sample, heap->event.profile)
        for (size_t type = 0; type < COUNT_OF(sums); type++)
            sums[type] += sample.values[type];
    if (heap->windows_since || heap->allocations.has_managed)
        log_info("heap%s: about %s allocations of %s; %s sampled", event_coverage(self).text,
                 units_count(sums[TALLY_ALLOC_OBJECTS]).text,
                 units_size(sums[TALLY_ALLOC_BYTES]).text,
                 units_count(totals->kernel.heap_samples).text);
    else
        log_info("heap%s: %s allocations of %s, %s frees%s; %s sampled", event_coverage(self).text,
                 units_count(totals->counts[THREAD_ALLOCS]).text,
                 units_size(totals->counts[THREAD_ALLOC_BYTES]).text,
                 events->probes->ignores_frees ? "unwatched"
                                               : units_count(totals->counts[THREAD_FREES]).text,
                 probe_totals_are_partial(&events->period.probes) ? " (partial)" : "",
                 units_count(totals->kernel.heap_samples).text);
}
