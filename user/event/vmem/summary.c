#include "event/vmem/summary.h"

#include "base/log.h"
#include "event/rankings.h"

#define ROW "  %11s  %11s  %11s  %14s  %14s  %s"

void vmem_add_notes(void *self, struct shared_notes *shared)
{
    struct vmem *vmem = self;
    struct notes *notes = &vmem->event.notes;
    const struct counters *kernel = &vmem->event.shared->engine->totals.kernel;

    (void)shared;
    events_note_stop(vmem->event.shared, COST_VMEM, notes);
    notes_count(notes, kernel->lost_mappings, "mapping call",
                "lost because the tracer fell behind");
    notes_count(notes, kernel->unaffordable_stacks, "small mapping call",
                "got no stack, to stay within --max-overhead: [unknown stack]");
    notes_count(
        notes, kernel_skipped_runs(event_model(self)->kernel, COST_VMEM), "event",
        "for vmem skipped by the kernel, in the target or elsewhere, so calls may be missing");
    notes_count(
        notes, vmem->resynchronisations, "time",
        "the mappings were out of step with the kernel's, and were resynchronised from /proc; "
        "what had changed is [unknown stack], and a peak may have been missed");
    notes_count(
        notes, vmem->ended_out_of_step, "program",
        "ended before the mappings could be resynchronised, so these figures are not exact");
    notes_count(notes, vmem->ledger.names_without_room, "name",
                "of mappings found no room, and count as anonymous");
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

static void print_threads(const struct event *event)
{
    const struct threads *all = &event_model(event)->threads;
    u64(*sums)[2 * GAUGE_COUNT] = alloc_zeroed(table_count(&all->ids) * sizeof(*sums));
    struct thread_list threads = threads_ranked(all, THREAD_MAPPING_CALLS);

    for (EACH_ID(row, &event->sums)) {
        u32 thread =
            traces_get(&event->shared->engine->traces, table_u32_key(&event->sums, row)).thread;

        for (size_t type = 0; type < COUNT_OF(*sums); type++)
            sums[thread][type] += ((const u64 *)table_value(&event->sums, row))[type];
    }
    array_for_each (ranked, &threads.all)
        ranked->value = sums[ranked->thread->id][SERIES_COMMITTED];
    thread_list_sort(&threads);
    for (size_t i = 0; i < MIN(threads.all.count, SHOWN_THREADS); i++) {
        const struct thread *thread = threads.all.items[i].thread;
        const u64 *sum = sums[thread->id];
        SCOPED char *name = alloc_printf("%7u  %s", thread->key.tid, thread_name(thread));

        if (i == 0) {
            log_plain("%s", "");
            log_plain(ROW, "reserved", "committed", "calls", "res. at peak", "comm. at peak",
                      "    tid  thread");
        }
        log_plain(ROW, units_size(sum[SERIES_RESERVED]).text,
                  units_size(sum[SERIES_COMMITTED]).text,
                  units_count(thread->counts[THREAD_MAPPING_CALLS]).text,
                  units_size(sum[GAUGE_COUNT + SERIES_RESERVED]).text,
                  units_size(sum[GAUGE_COUNT + SERIES_COMMITTED]).text, name);
    }
    rankings_end_threads(&threads);
    free(sums);
}

void vmem_print_tables(const void *self)
{
    const struct vmem *vmem = self;
    const struct category_total *total = &vmem->ledger.total;
    struct short_text coverage = event_coverage(self);

    print_categories(vmem);
    rankings_print_largest(vmem->event.profile, SERIES_COMMITTED,
                           *coverage.text ? "committed" : "committed at the end", coverage.text);
    if (total->peak[SERIES_COMMITTED] > total->now[SERIES_COMMITTED] / 10 * 11)
        rankings_print_largest(vmem->event.profile, GAUGE_COUNT + SERIES_COMMITTED,
                               "committed at the peak", coverage.text);
    print_threads(self);
}

void vmem_print_totals(const void *self)
{
    const struct totals *totals = &((const struct event *)self)->shared->engine->totals;
    u64 skipped = kernel_skipped_runs(event_model(self)->kernel, COST_VMEM);

    log_info("vmem: %s mapping calls, %s%s lost",
             units_count(totals->counts[THREAD_MAPPING_CALLS]).text, skipped ? "up to " : "",
             units_count(totals->kernel.lost_mappings + skipped).text);
}
