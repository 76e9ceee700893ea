#include "output/stats_table.h"

#include "base/text.h"
#include "base/units.h"
#include "profile/hottest.h"
#include "profile/describe.h"
#include "profile/tiers.h"
#include "output/table_rows.h"

#include <stdio.h>

#define SPARKLINE_WIDTH 16

static void identify(struct table_line *line, const struct row *row, u64 number)
{
    line->pid = row->process ? row->process->pid : 0;
    line->number = number;
    line->name = alloc_text(row->name);
}

/* The last report covers the whole recording. */
static struct row row_of(const struct statistics *statistics, const struct process_stats *process,
                         const struct usage *usage)
{
    return (struct row){statistics->is_final ? usage->cpu_ns : usage->recent_cpu_ns, usage->cpu_ns,
                        .process = process};
}

static double cpu_percent(const struct statistics *statistics, const struct row *row)
{
    return units_percent(row->recent_cpu_ns,
                         statistics->is_final ? statistics->elapsed_ns : statistics->interval_ns);
}

static struct short_text size_text(u64 bytes, bool is_lower_bound)
{
    struct short_text out = {"-"};

    if (bytes != UNKNOWN)
        snprintf(out.text, sizeof(out.text), "%s%.20s", is_lower_bound ? ">=" : "",
                 units_size(bytes).text);
    return out;
}

/* From zero to the highest reading shown. The caller frees it. */
static char *sparkline(const struct history *history, bool has_unicode)
{
    size_t first = history->count - MIN(history->count, SPARKLINE_WIDTH);
    struct buffer text = {0};
    u64 highest = 1;

    for (size_t i = first; i < history->count; i++)
        highest = MAX(highest, history_at(history, i));
    buffer_printf(&text, "%*s", (int)(SPARKLINE_WIDTH - (history->count - first)), "");
    for (size_t i = first; i < history->count; i++) {
        int level = (int)(7 * ((double)history_at(history, i) / (double)highest) + 0.5);

        text_add_character(&text, has_unicode ? 0x2581 + level : "_.:-=+*#"[level]);
    }
    return buffer_text(&text);
}

static bool tells_warmth(const struct measure *measure)
{
    return measure->kind == MEASURE_TIER || strcmp(measure->name, DEOPTIMIZATIONS) == 0;
}

/* Phases, tiers, counters and gauges that are not 0. The caller frees it. */
static char *details(const struct usage *usage, bool is_process)
{
    struct buffer text = {0};

    for (int kind = 0; kind < MEASURE_KIND_COUNT; kind++) {
        array_for_each (measure, &usage->measures) {
            u64 value = measure_value(measure);

            if ((int)measure->kind != kind || !value || (is_process && !tells_warmth(measure)))
                continue;
            buffer_printf(&text, "%s%s ", text.size ? ", " : "  ", measure->name);
            if (kind == MEASURE_PHASE || kind == MEASURE_TIER)
                buffer_printf(&text, "%.0f%%", units_percent(value, usage->cpu_ns));
            else
                buffer_add_text(
                    &text,
                    (text_ends_with(measure->name, "_bytes") ? units_size : units_count)(value)
                        .text);
        }
    }
    return buffer_text(&text);
}

static void add_processes(struct table_lines *lines, const struct statistics *statistics,
                          const struct table_view *view)
{
    struct rows rows = {0};

    array_for_each (process, &statistics->processes) {
        struct row row = row_of(statistics, *process, &(*process)->usage);

        row.name = (*process)->name ?: "";
        row.memory = (*process)->resident.count ? (*process)->resident.last : UNKNOWN;
        if (!(*process)->has_ended || statistics->is_final)
            array_push(&rows.all, row);
    }
    table_lines_add(lines, LINE_HEADING, "%7s %9s %12s %12s  %-*s  process", "CPU", "time",
                    "resident", "pid", SPARKLINE_WIDTH, "history");
    for (size_t i = 0, count = rows_sort(&rows, view); i < count; i++) {
        const struct row *row = &rows.all.items[i];
        SCOPED char *history = sparkline(&row->process->resident, view->has_unicode),
                    *more = details(&row->process->usage, true);

        table_lines_add(lines, LINE_TEXT, "%6.1f%% %9s %12s %12u  %s  %s  %s%s",
                        cpu_percent(statistics, row), units_duration(row->cpu_ns).text,
                        size_text(row->memory, false).text, row->process->pid, history, row->name,
                        row->process->runtime, more);
    }
    rows_end(lines, &rows, view);
}

static void add_contexts(struct table_lines *lines, const struct statistics *statistics,
                         const struct table_view *view)
{
    struct rows rows = {0};

    array_for_each (process, &statistics->processes) {
        array_for_each (context, &(*process)->contexts) {
            struct row row = row_of(statistics, *process, &(*context)->usage);

            row.name = context_name(*context), row.memory = (*context)->heap.used,
            row.subject = *context;
            rows_add(&rows, view, row);
        }
    }
    if (rows.all.count) {
        table_lines_add(lines, LINE_TEXT, "%s", "");
        table_lines_add(lines, LINE_HEADING, "%7s %9s %12s %12s  %-*s  context", "CPU", "time",
                        "heap", "peak", SPARKLINE_WIDTH, "history");
    }
    for (size_t i = 0, count = rows_sort(&rows, view); i < count; i++) {
        const struct row *row = &rows.all.items[i];
        const struct context_stats *context = row->subject;
        SCOPED char *history = sparkline(&context->history, view->has_unicode),
                    *more = details(&context->usage, false);
        SCOPED char *cpu = context->type && context->type->has_no_cpu
                               ? alloc_text("-")
                               : alloc_printf("%6.1f%% %9s", cpu_percent(statistics, row),
                                              units_duration(row->cpu_ns).text);

        identify(table_lines_add(
                     lines, LINE_CONTEXT, "%17s %12s %12s  %s  %s #%lu%s%s", cpu,
                     size_text(row->memory, context->lower_bounds & LOWER_BOUND_HEAP).text,
                     size_text(context->heap.peak, context->lower_bounds & LOWER_BOUND_PEAK).text,
                     history, row->name, context->number, context->is_closed ? " (closed)" : "",
                     more),
                 row, context->number);
        lines->all.items[lines->all.count - 1].is_labelled = !context->has_no_label;
    }
    rows_end(lines, &rows, view);
}

static void add_threads(struct table_lines *lines, const struct statistics *statistics,
                        const struct table_view *view)
{
    struct rows rows = {0};

    array_for_each (process, &statistics->processes) {
        array_for_each (thread, &(*process)->threads) {
            struct row row = row_of(statistics, *process, &(*thread)->usage);

            row.name = (*thread)->name ?: "", row.subject = *thread;
            array_for_each (measure, &(*thread)->usage.measures)
                row.memory += measure->kind == MEASURE_MEMORY ? measure->value : 0;
            if (!(*thread)->is_hidden && (!(*thread)->has_ended || row.recent_cpu_ns))
                rows_add(&rows, view, row);
        }
    }
    table_lines_add(lines, LINE_TEXT, "%s", "");
    table_lines_add(lines, LINE_HEADING, "%7s %9s %12s  thread", "CPU", "time", "tid");
    for (size_t i = 0, count = rows_sort(&rows, view); i < count; i++) {
        const struct row *row = &rows.all.items[i];
        const struct thread_stats *thread = row->subject;
        SCOPED char *more = details(&thread->usage, false);

        identify(table_lines_add(lines, LINE_THREAD, "%6.1f%% %9s %12u  %s%s",
                                 cpu_percent(statistics, row), units_duration(row->cpu_ns).text,
                                 thread->tid, row->name, more),
                 row, thread->tid);
    }
    rows_end(lines, &rows, view);
}

static void add_functions(struct table_lines *lines, const struct profile *profile,
                          const struct table_view *view)
{
    SCOPED struct ranking ranking;
    struct rows rows = {0};

    profile_rank_functions(profile, profile->default_sample_type, RANK_BY_SCRIPT_OR_LEAF, &ranking);
    array_for_each (share, &ranking.shares)
        if (share->self || (share->total && *view->filter))
            rows_add(&rows, view,
                     (struct row){
                         share->self, share->total, 0,
                         profile_string(profile, profile_function(profile, share->function)->name),
                         NULL, share});
    table_lines_add(lines, LINE_TEXT, "%s", "");
    table_lines_add(lines, LINE_HEADING, "%7s %9s  function, since attach", "self", "total");
    for (size_t i = 0, count = rows_sort(&rows, view); i < count; i++) {
        const struct row *row = &rows.all.items[i];
        const struct function_share *share = row->subject;
        SCOPED char *function = profile_describe_function(profile, share->function);

        identify(table_lines_add(lines, LINE_FUNCTION, "%6.1f%% %8.1f%%  %s",
                                 units_percent(share->self, ranking.total),
                                 units_percent(share->total, ranking.total), function),
                 row, share->function);
    }
    rows_end(lines, &rows, view);
}

struct table_lines stats_table(const struct statistics *statistics, const struct profile *profile,
                               const struct table_view *view)
{
    struct table_lines lines = {0};

    table_lines_add(
        &lines, LINE_TEXT, "%s%s%s %s%s%s", statistics->instance ?: "",
        statistics->instance ? ": " : "", statistics->is_final ? "in all, after" : "at",
        units_duration(statistics->elapsed_ns).text,
        statistics->lost_samples || statistics->lost_events ? "; samples or events were lost" : "",
        statistics->is_partial ? "; counters are partial" : "");
    add_processes(&lines, statistics, view);
    add_contexts(&lines, statistics, view);
    add_threads(&lines, statistics, view);
    if (profile)
        add_functions(&lines, profile, view);
    return lines;
}
