#include "event/memory_summary.h"

#include "base/log.h"
#include "run/notes.h"
#include "event/rankings.h"
#include "base/units.h"

#define ROW "  %11s  %11s  %11s  %14s  %14s  %s"

static void print_more_threads(struct thread_list *threads)
{
    if (threads->all.count > SHOWN_THREADS)
        log_plain("  and %zu more threads", threads->all.count - SHOWN_THREADS);
    array_free(&threads->all);
}

static void print_threads(const struct collector *collector, enum thread_count bytes,
                          enum thread_count events, const char *bytes_name, const char *events_name,
                          const char *coverage)
{
    struct thread_list threads = threads_ranked(&collector->threads, bytes);

    for (size_t i = 0; i < MIN(threads.all.count, SHOWN_THREADS); i++) {
        const struct thread *thread = threads.all.items[i].thread;

        if (i == 0) {
            log_plain("%s", "");
            log_plain("  %11s  %11s      tid  thread%s%s", bytes_name, events_name,
                      *coverage ? "," : "", coverage);
        }
        log_plain("  %11s  %11s  %7u  %s", units_size(thread->counts[bytes]).text,
                  units_count(thread->counts[events]).text, thread->key.tid, thread_name(thread));
    }
    print_more_threads(&threads);
}

static void print_category(const struct vmem *vmem, const struct category_total *total,
                           const char *name)
{
    log_plain(ROW, units_size(total->now[SERIES_RESERVED]).text,
              units_size(total->now[SERIES_COMMITTED]).text,
              vmem->resident_age_ns == UINT64_MAX ? "-" : units_size(total->resident).text,
              units_size(total->peak[SERIES_RESERVED]).text,
              units_size(total->peak[SERIES_COMMITTED]).text, name);
}

static void print_categories(const struct vmem *vmem)
{
    const struct table *categories = &vmem->ledger.categories;

    log_plain("%s", "");
    log_plain(ROW, "reserved", "committed", "resident", "peak reserved", "peak committed",
              "category");
    for (u32 id = 0; id < table_count(categories); id++) {
        const struct category_total *total = table_value(categories, id);

        if (total->peak[SERIES_RESERVED])
            print_category(vmem, total, table_key(categories, id, NULL));
    }
    print_category(vmem, &vmem->ledger.total, "total");
    if (vmem->resident_age_ns && vmem->resident_age_ns != UINT64_MAX)
        log_plain("  resident is from the last reading while it ran, %s before the end",
                  units_duration(vmem->resident_age_ns).text);
}

static void print_mapping_threads(const struct collector *collector)
{
    const struct stacks *stacks = &collector->stacks;
    u64(*sums)[VALUE_COUNT] = alloc_zeroed(table_count(&collector->threads.by_key) * sizeof(*sums));
    struct thread_list threads = threads_ranked(&collector->threads, THREAD_MAPPING_CALLS);

    for (u32 id = 0; id < table_count(&stacks->counts); id++) {
        size_t frame_count;
        struct stack_place place = stacks_get(stacks, id, &frame_count)->place;

        for (int value = VALUE_RESERVED; place.category && value < VALUE_COUNT; value++)
            sums[place.thread][value] += stacks_values(stacks, id)[value];
    }
    array_for_each (ranked, &threads.all)
        ranked->value = sums[ranked->thread->id][VALUE_COMMITTED];
    thread_list_sort(&threads);
    for (size_t i = 0; i < MIN(threads.all.count, SHOWN_THREADS); i++) {
        const struct thread *thread = threads.all.items[i].thread;
        const u64 *sum = sums[thread->id];
        char *name = alloc_printf("%7u  %s", thread->key.tid, thread_name(thread));

        if (i == 0) {
            log_plain("%s", "");
            log_plain(ROW, "reserved", "committed", "calls", "res. at peak", "comm. at peak",
                      "    tid  thread");
        }
        log_plain(ROW, units_size(sum[VALUE_RESERVED]).text, units_size(sum[VALUE_COMMITTED]).text,
                  units_count(thread->counts[THREAD_MAPPING_CALLS]).text,
                  units_size(sum[VALUE_PEAK_RESERVED]).text,
                  units_size(sum[VALUE_PEAK_COMMITTED]).text, name);
        free(name);
    }
    print_more_threads(&threads);
    free(sums);
}

static void print_vmem(const struct collector *collector, const struct profile *profile,
                       const char *coverage)
{
    const struct category_total *total = &collector->memory.vmem.ledger.total;

    print_categories(&collector->memory.vmem);
    rankings_print_largest(profile, SERIES_COMMITTED,
                           *coverage ? "committed" : "committed at the end", coverage);
    if (total->peak[SERIES_COMMITTED] > total->now[SERIES_COMMITTED] / 10 * 11)
        rankings_print_largest(profile, GAUGE_COUNT + SERIES_COMMITTED, "committed at the peak",
                               coverage);
    print_mapping_threads(collector);
}

void memory_summary_print(const struct results *results)
{
    const struct collector *collector = results->collector;
    const struct profile *heap = results->profiles[EVENT_HEAP], *rss = results->profiles[EVENT_RSS];

    if (heap) {
        rankings_print_largest(heap, TALLY_INUSE_BYTES, "heap still in use", "");
        rankings_print_largest(heap, TALLY_ALLOC_BYTES, "heap allocated",
                               results_coverage(results, EVENT_HEAP).text);
        print_threads(collector, THREAD_ALLOC_BYTES, THREAD_ALLOCS, "allocated", "allocations",
                      results_coverage(results, EVENT_HEAP).text);
    }
    if (rss) {
        rankings_print_largest(rss, rss->default_sample_type, "resident growth",
                               results_coverage(results, EVENT_RSS).text);
        print_threads(collector, THREAD_RESIDENT_GROWTH, THREAD_FAULTS, "growth", "faults",
                      results_coverage(results, EVENT_RSS).text);
    }
    if (results->profiles[EVENT_VMEM])
        print_vmem(collector, results->profiles[EVENT_VMEM],
                   results_coverage(results, EVENT_VMEM).text);
}

void memory_summary_print_counts(const struct results *results)
{
    const struct totals *totals = &results->collector->totals;
    const u64 *counts = totals->counts;

    if (results->profiles[EVENT_HEAP])
        log_info("heap%s: %s allocations of %s, %s frees%s; %s sampled",
                 results_coverage(results, EVENT_HEAP).text,
                 units_count(counts[THREAD_ALLOCS]).text,
                 units_size(counts[THREAD_ALLOC_BYTES]).text,
                 results->options->probes.ignores_frees ? "unwatched"
                                                        : units_count(counts[THREAD_FREES]).text,
                 probe_totals_are_partial(&results->probes) ? " (partial)" : "",
                 units_count(totals->kernel.heap_samples).text);
    notes_print(&results->memory_notes[EVENT_HEAP]);
    if (results->profiles[EVENT_RSS])
        log_info("rss%s: %s of growth in %s faults; %s sampled; resident was seen up to %s",
                 results_coverage(results, EVENT_RSS).text,
                 units_size(counts[THREAD_RESIDENT_GROWTH]).text,
                 units_count(counts[THREAD_FAULTS]).text,
                 units_count(totals->kernel.fault_samples).text,
                 units_size(results->collector->memory.timeline.series[SERIES_RESIDENT].peak).text);
    notes_print(&results->memory_notes[EVENT_RSS]);
    if (results->profiles[EVENT_VMEM])
        log_info("vmem: %s mapping calls, %s%s lost",
                 units_count(counts[THREAD_MAPPING_CALLS]).text,
                 totals->skipped_runs[COST_VMEM] ? "up to " : "",
                 units_count(totals->kernel.lost_mappings + totals->skipped_runs[COST_VMEM]).text);
    notes_print(&results->memory_notes[EVENT_VMEM]);
}
