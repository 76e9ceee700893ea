#include "run/summary.h"

#include "base/clock.h"
#include "base/log.h"
#include "run/cost_guard.h"
#include "event/memory_summary.h"
#include "run/notes.h"
#include "event/rankings.h"
#include "event/wall_summary.h"
#include "base/units.h"
#include "profile/hottest.h"

#define SHOWN_LABELS 8
#define SHOWN_CALLS 50

static void print_threads(const struct collector *collector, u64 period_ns)
{
    struct thread_list threads = threads_ranked(&collector->threads, THREAD_TICKS);
    u64 all = collector->totals.ticks, rest = 0;

    log_plain("%s", "");
    log_plain("        CPU   share      tid  thread");
    for (size_t i = 0; i < threads.all.count; i++) {
        const struct thread *thread = threads.all.items[i].thread;
        u64 ticks = thread->counts[THREAD_TICKS];

        if (i < SHOWN_THREADS)
            log_plain("  %9s  %5.1f%%  %7u  %s", units_duration(ticks * period_ns).text,
                      units_percent(ticks, all), thread->key.tid, thread_name(thread));
        else
            rest += ticks;
    }
    if (rest)
        log_plain("  %9s  %5.1f%%           and %zu more", units_duration(rest * period_ns).text,
                  units_percent(rest, all), threads.all.count - SHOWN_THREADS);
    array_free(&threads.all);
}

static const u64 *heap_peak(const struct collector *collector, const char *context)
{
    for (u32 id = 0; id < table_count(&collector->heap_peaks); id++) {
        u32 label = *(const u32 *)table_key(&collector->heap_peaks, id, NULL);

        if (strcmp(label ? functions_by_id(&collector->functions, label - 1)->name : "", context) ==
            0)
            return table_value(&collector->heap_peaks, id);
    }
    return NULL;
}

static void print_label(const struct collector *collector, const struct profile *profile,
                        const char *key)
{
    struct label_shares shares;

    profile_share_by_label(profile, key, profile->default_sample_type, &shares);
    if (shares.all.count) {
        log_plain("%s", "");
        log_plain("        CPU   share  %s", key);
    }
    for (size_t i = 0; i < MIN(shares.all.count, SHOWN_LABELS); i++) {
        const struct label_share *share = &shares.all.items[i];
        const char *name = profile_string(profile, share->text);
        const u64 *peak = strcmp(key, "context") == 0 ? heap_peak(collector, name) : NULL;

        log_plain("  %9s  %5.1f%%  %s%s%s", units_duration(share->value).text,
                  units_percent(share->value, collector->totals.samples * profile->period), name,
                  peak ? ", heap seen up to " : "", peak ? units_size(*peak).text : "");
    }
    if (shares.all.count > SHOWN_LABELS)
        log_plain("                     and %zu more", shares.all.count - SHOWN_LABELS);
    array_free(&shares.all);
}

static void print_cpu(const struct collector *collector, const struct profile *profile)
{
    const u64 *own_heap = heap_peak(collector, "");

    rankings_print_hottest(profile);
    print_threads(collector, profile->period);
    if (table_count(&collector->processes.by_image) > 2)
        print_label(collector, profile, "process");
    print_label(collector, profile, "container");
    print_label(collector, profile, "context");
    print_label(collector, profile, "phase");
    if (own_heap)
        log_plain("  outside any context, heap seen up to %s", units_size(*own_heap).text);
}

static void print_calls(const struct results *results)
{
    const struct call_table *table = &results->calls;
    struct short_text coverage = results_coverage(results, EVENT_CALLS);

    log_plain("%s", "");
    log_plain("%13s %10s %10s %10s %10s %10s  function%s%s%s", "calls", "total", "self", "p50",
              "p99", "max", *coverage.text ? "," : "", coverage.text,
              probe_totals_are_partial(&results->probes) ? " (partial counts)" : "");
    for (size_t i = 0; i < table->rows.count; i++) {
        const struct function_calls *row = &table->rows.items[i];

        if (i < SHOWN_CALLS || (row->function && row->function->is_native))
            log_plain("%13s %10s %10s %10s %10s %10s  %s", units_count(row->calls).text,
                      units_duration(row->total_ns).text, units_duration(row->self_ns).text,
                      units_duration(row->p50_ns).text, units_duration(row->p99_ns).text,
                      units_duration(row->max_ns).text,
                      row->function ? row->function->name : "[unknown function]");
    }
    if (table->rows.count > SHOWN_CALLS)
        log_plain("  the profile has all %zu functions", table->rows.count);
    if (!table->rows.count)
        log_plain("%13d  no probed function was called", 0);
}

static void print_counter(bool *has_heading, u64 value, const char *name, const char *remark)
{
    if (!*has_heading) {
        log_plain("%s", "");
        log_plain("%13s  counter", "value");
    }
    *has_heading = true;
    log_plain("%13s  %s%s", units_count(value).text, name, remark);
}

static void print_counters(const struct results *results)
{
    const struct table *own = &results->collector->counters.values;
    const struct probe_spec *spec = &results->options->probes;
    bool has_heading = false;

    for (size_t index = 0; index < spec->sections.count; index++)
        if (spec->sections.items[index].kind == SECTION_COUNTER &&
            !(results->probes.never_attached >> index & 1))
            print_counter(&has_heading, results->probes.counters.sections[index],
                          spec->sections.items[index].name,
                          probe_totals_are_partial(&results->probes) ? " (partial)" : "");
    for (u32 id = 0; id < MIN(table_count(own), SHOWN_CALLS); id++) {
        const struct runtime_counter *counter = table_value(own, id);
        char *remark = alloc_printf(" (in pid %u, from its start%s)", counter->process->pid,
                                    counter->is_final ? "" : " to its last tick");

        print_counter(&has_heading, counter->value, counter->name, remark);
        free(remark);
    }
    if (table_count(own) > SHOWN_CALLS)
        log_plain("%13s  and %u more", "", table_count(own) - SHOWN_CALLS);
}

static void print_source_cost(const struct source_overhead *cost, enum cost_source source)
{
    if (!cost->count)
        return;
    if (source == COST_PROBES)
        log_info("  probe overhead: %s a hit, %s in all, %.2f%% of the target's CPU",
                 units_duration(cost->ns / cost->count).text, units_duration(cost->ns).text,
                 units_percent(cost->ns, MAX(cost->cpu_ns, cost->ns)));
    else if (source == COST_TICKS)
        log_info("  ticks: %s each with its interrupt, %s in all",
                 units_duration(cost->ns / cost->count).text, units_duration(cost->ns).text);
    else if (source != COST_LIFECYCLE)
        log_info("  %s: %s, of which %s for stacks", cost_source_names[source],
                 units_duration(cost->ns).text, units_duration(cost->stack_ns).text);
    else if (cost->ns >= NS_PER_MS)
        log_info("  %s: %s", cost_source_names[source], units_duration(cost->ns).text);
}

void summary_print_cost(const struct results *results)
{
    const struct overhead *overhead = &results->collector->overhead;
    u64 ns = overhead_total_ns(overhead);

    log_info("cost: %s to the target, %.2f%% of its CPU; %s of CPU in the tracer",
             units_duration(ns).text, units_percent(ns, MAX(overhead->cpu_ns, ns)),
             units_duration(clock_ns(CLOCK_PROCESS_CPUTIME_ID)).text);
    for (int source = 0; source < COST_SOURCE_COUNT; source++)
        print_source_cost(&overhead->of[source], source);
}

void summary_print_samples(const struct totals *totals)
{
    log_info("%s sample%s, %s lost, %s incomplete", units_count(totals->samples).text,
             units_plural(totals->samples), units_count(totals->lost).text,
             units_count(totals->samples - totals->by_status[WALK_COMPLETE]).text);
}

void summary_print(const struct results *results)
{
    const struct collector *collector = results->collector;
    const struct totals *totals = &collector->totals;
    const struct profile *cpu = results->profiles[EVENT_CPU];

    if (cpu)
        log_info("%s: %s of CPU in %s", collector->description,
                 units_duration(totals->ticks * cpu->period).text,
                 units_duration(results->duration_ns).text);
    else
        log_info("%s: recorded for %s", collector->description,
                 units_duration(results->duration_ns).text);
    if (cpu && totals->samples)
        print_cpu(collector, cpu);
    if (results->profiles[EVENT_WALL])
        wall_summary_print(results->profiles[EVENT_WALL],
                           results_coverage(results, EVENT_WALL).text);
    if (results->profiles[EVENT_CALLS])
        print_calls(results);
    memory_summary_print(results);
    print_counters(results);
    log_plain("%s", "");
    if (cpu)
        summary_print_samples(totals);
    memory_summary_print_counts(results);
    notes_print(&results->sample_notes);
    if (results->probes.counters.hits ||
        spec_sections(&results->options->probes, ~(1U << SECTION_HOOKS)))
        log_info("%s probe hit%s", units_count(results->probes.counters.hits).text,
                 units_plural(results->probes.counters.hits));
    notes_print(&results->probe_notes);
    summary_print_cost(results);
}
