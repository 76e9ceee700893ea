#include "output/stats_table.h"

#include "base/text.h"
#include "base/units.h"
#include "profile/hottest.h"

#include <stdarg.h>
#include <stdio.h>

#define SPARKLINE_WIDTH 16
#define MAX_STACKS 50

struct row {
    u64 recent_cpu_ns;
    u64 cpu_ns;
    u64 memory;
    const char *name;
    const struct process_stats *process;
    const void *subject;
};

struct rows {
    ARRAY(struct row) all;
};

__attribute__((format(printf, 3, 4))) static struct table_line *
add_line(struct table_lines *lines, enum line_kind kind, const char *format, ...)
{
    struct buffer safe = {0};
    va_list arguments;
    char *text;

    va_start(arguments, format);
    if (vasprintf(&text, format, arguments) < 0)
        abort();
    va_end(arguments);
    text_add_printable(&safe, text);
    free(text);
    array_push(&lines->all, {kind, buffer_text(&safe), 0, 0, NULL, false});
    return &lines->all.items[lines->all.count - 1];
}

static void identify(struct table_line *line, const struct row *row, u64 number)
{
    line->pid = row->process ? row->process->pid : 0;
    line->number = number;
    line->name = alloc_text(row->name);
}

void table_lines_free(struct table_lines *lines)
{
    array_for_each (line, &lines->all) {
        free(line->text);
        free(line->name);
    }
    array_free(&lines->all);
}

static int by_order(const void *left, const void *right, void *context)
{
    const struct row *a = left, *b = right;
    enum table_order order = *(const enum table_order *)context;
    int by_name = order == ORDER_BY_NAME ? strcmp(a->name, b->name) : 0;
    int by_memory = order == ORDER_BY_MEMORY ? ORDER(b->memory + 1, a->memory + 1) : 0;

    return by_name ?: by_memory ?: ORDER(b->recent_cpu_ns, a->recent_cpu_ns) ?: ORDER(b->cpu_ns, a->cpu_ns) ?: ORDER(a->subject, b->subject);
}

static void add_row(struct rows *rows, const struct table_view *view, struct row row)
{
    if (strcasestr(row.name, view->filter))
        array_push(&rows->all, row);
}

/* Returns how many to show. */
static size_t sort_rows(struct rows *rows, const struct table_view *view)
{
    if (rows->all.count)
        qsort_r(rows->all.items, rows->all.count, sizeof(struct row), by_order,
                (void *)&view->order);
    return MIN(rows->all.count, view->rows);
}

static void end_table(struct table_lines *lines, struct rows *rows, const struct table_view *view)
{
    if (rows->all.count > view->rows)
        add_line(lines, LINE_TEXT, "  and %s more", units_count(rows->all.count - view->rows).text);
    array_free(&rows->all);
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

/* Phases, counters and gauges that are not 0. The caller frees it. */
static char *details(const struct usage *usage)
{
    struct buffer text = {0};

    for (int kind = 0; kind < MEASURE_KIND_COUNT; kind++) {
        array_for_each (measure, &usage->measures) {
            u64 value = measure_value(measure);

            if ((int)measure->kind != kind || !value)
                continue;
            buffer_printf(&text, "%s%s ", text.size ? ", " : "  ", measure->name);
            if (kind == MEASURE_PHASE)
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
    add_line(lines, LINE_HEADING, "%7s %9s %12s %12s  %-*s  process", "CPU", "time", "resident",
             "pid", SPARKLINE_WIDTH, "history");
    for (size_t i = 0, count = sort_rows(&rows, view); i < count; i++) {
        const struct row *row = &rows.all.items[i];
        char *history = sparkline(&row->process->resident, view->has_unicode);

        add_line(lines, LINE_TEXT, "%6.1f%% %9s %12s %12u  %s  %s  %s",
                 cpu_percent(statistics, row), units_duration(row->cpu_ns).text,
                 size_text(row->memory, false).text, row->process->pid, history, row->name,
                 row->process->runtime);
        free(history);
    }
    end_table(lines, &rows, view);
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
            add_row(&rows, view, row);
        }
    }
    if (rows.all.count) {
        add_line(lines, LINE_TEXT, "%s", "");
        add_line(lines, LINE_HEADING, "%7s %9s %12s %12s  %-*s  context", "CPU", "time", "heap",
                 "peak", SPARKLINE_WIDTH, "history");
    }
    for (size_t i = 0, count = sort_rows(&rows, view); i < count; i++) {
        const struct row *row = &rows.all.items[i];
        const struct context_stats *context = row->subject;
        char *history = sparkline(&context->history, view->has_unicode),
             *more = details(&context->usage);
        char *cpu = context->type && context->type->has_no_cpu
                        ? alloc_text("-")
                        : alloc_printf("%6.1f%% %9s", cpu_percent(statistics, row),
                                       units_duration(row->cpu_ns).text);

        identify(
            add_line(lines, LINE_CONTEXT, "%17s %12s %12s  %s  %s #%lu%s%s", cpu,
                     size_text(row->memory, context->lower_bounds & LOWER_BOUND_HEAP).text,
                     size_text(context->heap.peak, context->lower_bounds & LOWER_BOUND_PEAK).text,
                     history, row->name, context->number, context->is_closed ? " (closed)" : "",
                     more),
            row, context->number);
        lines->all.items[lines->all.count - 1].is_labelled = !context->has_no_label;
        free(history);
        free(cpu);
        free(more);
    }
    end_table(lines, &rows, view);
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
                add_row(&rows, view, row);
        }
    }
    add_line(lines, LINE_TEXT, "%s", "");
    add_line(lines, LINE_HEADING, "%7s %9s %12s  thread", "CPU", "time", "tid");
    for (size_t i = 0, count = sort_rows(&rows, view); i < count; i++) {
        const struct row *row = &rows.all.items[i];
        const struct thread_stats *thread = row->subject;
        char *more = details(&thread->usage);

        identify(add_line(lines, LINE_THREAD, "%6.1f%% %9s %12u  %s%s",
                          cpu_percent(statistics, row), units_duration(row->cpu_ns).text,
                          thread->tid, row->name, more),
                 row, thread->tid);
        free(more);
    }
    end_table(lines, &rows, view);
}

static void add_functions(struct table_lines *lines, const struct profile *profile,
                          const struct table_view *view)
{
    struct ranking ranking;
    struct rows rows = {0};

    profile_rank_functions(profile, profile->default_sample_type, RANK_BY_SCRIPT_OR_LEAF, &ranking);
    array_for_each (share, &ranking.shares)
        if (share->self || (share->total && *view->filter))
            add_row(&rows, view,
                    (struct row){
                        share->self, share->total, 0,
                        profile_string(profile, profile_function(profile, share->function)->name),
                        NULL, share});
    add_line(lines, LINE_TEXT, "%s", "");
    add_line(lines, LINE_HEADING, "%7s %9s  function, since attach", "self", "total");
    for (size_t i = 0, count = sort_rows(&rows, view); i < count; i++) {
        const struct row *row = &rows.all.items[i];
        const struct function_share *share = row->subject;
        char *function = profile_describe_function(profile, share->function);

        identify(add_line(lines, LINE_FUNCTION, "%6.1f%% %8.1f%%  %s",
                          units_percent(share->self, ranking.total),
                          units_percent(share->total, ranking.total), function),
                 row, share->function);
        free(function);
    }
    end_table(lines, &rows, view);
    array_free(&ranking.shares);
}

struct table_lines stats_table(const struct statistics *statistics, const struct profile *profile,
                               const struct table_view *view)
{
    struct table_lines lines = {0};

    add_line(&lines, LINE_TEXT, "%s%s%s %s%s%s", statistics->instance ?: "",
             statistics->instance ? ": " : "", statistics->is_final ? "in all, after" : "at",
             units_duration(statistics->elapsed_ns).text,
             statistics->lost_samples || statistics->lost_events ? "; samples or events were lost"
                                                                 : "",
             statistics->is_partial ? "; counters are partial" : "");
    add_processes(&lines, statistics, view);
    add_contexts(&lines, statistics, view);
    add_threads(&lines, statistics, view);
    if (profile)
        add_functions(&lines, profile, view);
    return lines;
}

static bool has_number(const struct profile *profile, const struct profile_sample *sample,
                       const char *key, u64 number)
{
    const struct profile_label *label = profile_find_label(profile, sample->label_set, key);

    return label && (u64)label->number == number;
}

/* `context` is the label that the line's context has. */
static bool is_about(const struct profile *profile, const struct profile_sample *sample,
                     const struct table_line *line, const char *context)
{
    if (line->kind == LINE_FUNCTION)
        return profile_stack_has(profile, sample, line->name);
    if (line->kind == LINE_THREAD)
        return has_number(profile, sample, "tid", line->number);
    return has_number(profile, sample, "pid", line->pid) &&
           strcmp(profile_label_text(profile, sample, "context"), context) == 0;
}

struct table_lines stats_table_stacks(const struct profile *profile, const struct table_line *line)
{
    const char *context = line->is_labelled ? line->name : "";
    struct table sums = TABLE_OF(u64);
    struct table_lines lines = {0};
    struct table_view view = {ORDER_BY_CPU, "", MAX_STACKS, false};
    struct rows rows = {0};
    u64 total = 0;

    for (u32 id = 0; id < profile_sample_count(profile); id++) {
        struct profile_sample sample = profile_sample(profile, id);
        char *stack = is_about(profile, &sample, line, context)
                          ? profile_describe_stack(profile, &sample)
                          : NULL;

        if (stack) {
            *(u64 *)table_put(&sums, stack, strlen(stack), NULL) +=
                sample.values[profile->default_sample_type];
            total += sample.values[profile->default_sample_type];
        }
        free(stack);
    }
    for (u32 id = 0; id < table_count(&sums); id++)
        array_push(&rows.all, {.recent_cpu_ns = *(u64 *)table_value(&sums, id),
                               .name = table_key(&sums, id, NULL)});
    add_line(&lines, LINE_HEADING, "stacks of %s %s: %s of CPU",
             line->kind == LINE_CONTEXT  ? "the contexts named"
             : line->kind == LINE_THREAD ? "thread"
                                         : "function",
             line->name, units_duration(total).text);
    for (size_t i = 0, count = sort_rows(&rows, &view); i < count; i++)
        add_line(&lines, LINE_TEXT, "%5.1f%%  %s",
                 units_percent(rows.all.items[i].recent_cpu_ns, total), rows.all.items[i].name);
    end_table(&lines, &rows, &view);
    table_free(&sums);
    return lines;
}
