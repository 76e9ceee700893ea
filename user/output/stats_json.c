#include "output/stats_json.h"

#include "base/clock.h"
#include "base/text.h"

#include <errno.h>

#define SCHEMA_VERSION 1
#define FLUSH_SIZE 65536

struct writer {
    const struct statistics *statistics;
    struct buffer text;
    FILE *file;
    bool needs_comma;
};

/* `key` is null in an array. */
static void begin_value(struct writer *out, const char *key)
{
    if (out->text.size > FLUSH_SIZE) {
        fwrite(out->text.data, 1, out->text.size, out->file);
        out->text.size = 0;
    }
    if (out->needs_comma)
        buffer_add(&out->text, ", ", 2);
    if (key) {
        text_add_json(&out->text, key);
        buffer_add(&out->text, ": ", 2);
    }
    out->needs_comma = true;
}

static void open_value(struct writer *out, const char *key, char bracket)
{
    begin_value(out, key);
    buffer_add_byte(&out->text, bracket);
    out->needs_comma = false;
}

static void close_value(struct writer *out, char bracket)
{
    buffer_add_byte(&out->text, bracket);
    out->needs_comma = true;
}

/* Leaves the number out if it is UNKNOWN. */
static void put_number(struct writer *out, const char *key, u64 value)
{
    if (value == UNKNOWN)
        return;
    begin_value(out, key);
    buffer_add_number(&out->text, value);
}

static void put_text(struct writer *out, const char *key, const char *text)
{
    if (!text)
        return;
    begin_value(out, key);
    text_add_json(&out->text, text);
}

static void put_truth(struct writer *out, const char *key, bool value)
{
    begin_value(out, key);
    buffer_add_text(&out->text, value ? "true" : "false");
}

static size_t count_of_kind(const struct measures *measures, enum measure_kind kind)
{
    size_t count = 0;

    array_for_each (measure, measures)
        count += measure->kind == kind;
    return count;
}

static void put_members(struct writer *out, const struct measures *measures, enum measure_kind kind)
{
    array_for_each (measure, measures)
        if (measure->kind == kind)
            put_number(out, measure->name, measure_value(measure));
}

static void put_if_any(struct writer *out, const char *key, const struct measures *measures,
                       enum measure_kind kind)
{
    if (!count_of_kind(measures, kind))
        return;
    open_value(out, key, '{');
    put_members(out, measures, kind);
    close_value(out, '}');
}

static void put_zero_if_missing(struct writer *out, const struct measures *measures,
                                enum measure_kind kind, const char *name)
{
    if (!measures_find(measures, kind, name))
        put_number(out, name, 0);
}

/* `type` is null for a thread or a process. */
static void put_usage(struct writer *out, const struct usage *usage, const struct type_stats *type)
{
    const struct measures *measures = &usage->measures;

    put_number(out, "cpu_ns", type && type->has_no_cpu ? UNKNOWN : usage->cpu_ns);
    open_value(out, "phases", '{');
    put_members(out, measures, MEASURE_PHASE);
    for (const char *const *phase = type ? type->phases : NULL; phase && *phase; phase++)
        put_zero_if_missing(out, measures, MEASURE_PHASE, *phase);
    close_value(out, '}');
    put_if_any(out, "tiers", measures, MEASURE_TIER);
    open_value(out, "counters", '{');
    put_members(out, measures, MEASURE_COUNTER);
    array_for_each (name, &out->statistics->context_counters)
        if (type && !(type->has_own_heap && strcmp(*name, "frees") == 0))
            put_zero_if_missing(out, measures, MEASURE_COUNTER, *name);
    close_value(out, '}');
    put_if_any(out, "gauges", measures, MEASURE_GAUGE);
}

static void put_heap(struct writer *out, const struct heap_size *heap,
                     const struct history *history)
{
    if (heap->peak == UNKNOWN)
        return;
    open_value(out, "heap", '{');
    put_number(out, "used_bytes", heap->used);
    put_number(out, "allocated_bytes", heap->allocated);
    put_number(out, "live_objects", heap->objects);
    put_number(out, "peak_bytes", heap->peak);
    if (history) {
        open_value(out, "history", '[');
        for (size_t i = 0; i < history->count; i++)
            put_number(out, NULL, history_at(history, i));
        close_value(out, ']');
    }
    close_value(out, '}');
}

static void put_lower_bounds(struct writer *out, u8 bounds)
{
    static const char *const names[] = {"heap", "heap.peak_bytes", "counters", "gauges"};

    if (!bounds)
        return;
    open_value(out, "lower_bounds", '[');
    for (size_t bit = 0; bit < COUNT_OF(names); bit++)
        put_text(out, NULL, bounds >> bit & 1 ? names[bit] : NULL);
    close_value(out, ']');
}

static void put_thread(struct writer *out, const struct thread_stats *thread)
{
    open_value(out, NULL, '{');
    put_number(out, "tid", thread->tid);
    put_text(out, "name", thread->name);
    put_truth(out, "ended", thread->has_ended);
    put_number(out, "ticks", thread->ticks);
    put_usage(out, &thread->usage, NULL);
    put_if_any(out, "memory", &thread->usage.measures, MEASURE_MEMORY);
    put_lower_bounds(out, thread->has_lower_gauges ? LOWER_BOUND_GAUGES : 0);
    close_value(out, '}');
}

static void put_context(struct writer *out, const struct context_stats *context)
{
    open_value(out, NULL, '{');
    begin_value(out, "id");
    buffer_printf(&out->text, "\"0x%lx\"", context->id);
    put_number(out, "serial", context->number);
    put_text(out, "kind", context->type->kind);
    put_text(out, "name", context_name(context));
    put_truth(out, "closed", context->is_closed);
    put_usage(out, &context->usage, context->type);
    put_heap(out, &context->heap, &context->history);
    put_lower_bounds(out, context->lower_bounds);
    close_value(out, '}');
}

static void put_type(struct writer *out, const struct type_stats *type)
{
    open_value(out, NULL, '{');
    put_text(out, "kind", type->kind);
    put_text(out, "name", type->name);
    put_number(out, "live", type->live);
    put_number(out, "closed", type->all.count - type->live);
    put_usage(out, &type->all.usage, type);
    put_heap(out, &type->all.heap, NULL);
    put_lower_bounds(out, type->all.lower_bounds);
    close_value(out, '}');
}

static void put_pair(struct writer *out, const char *key, const char *first_key, u64 first,
                     const char *second_key, u64 second)
{
    open_value(out, key, '{');
    put_number(out, first_key, first);
    put_number(out, second_key, second);
    close_value(out, '}');
}

static void put_memory(struct writer *out, const struct process_stats *process)
{
    open_value(out, "memory", '{');
    put_members(out, &process->usage.measures, MEASURE_MEMORY);
    if (process->categories.count) {
        open_value(out, "categories", '{');
        array_for_each (category, &process->categories)
            put_pair(out, category->name, "reserved_bytes", category->reserved, "committed_bytes",
                     category->committed);
        close_value(out, '}');
    }
    close_value(out, '}');
}

static void put_process(struct writer *out, const struct process_stats *process)
{
    open_value(out, NULL, '{');
    put_number(out, "pid", process->pid);
    put_text(out, "name", process->name);
    for (int part = 0; part < ORIGIN_PART_COUNT; part++)
        put_text(out, origin_labels[part], process->origin.of[part]);
    put_text(out, "runtime", *process->runtime ? process->runtime : NULL);
    put_truth(out, "ended", process->has_ended);
    put_number(out, "cpu_ns", process->usage.cpu_ns);
    put_if_any(out, "tiers", &process->usage.measures, MEASURE_TIER);
    put_if_any(out, "counters", &process->usage.measures, MEASURE_COUNTER);
    put_memory(out, process);
    open_value(out, "threads", '[');
    array_for_each (thread, &process->threads)
        if (!(*thread)->is_hidden)
            put_thread(out, *thread);
    close_value(out, ']');
    open_value(out, "contexts", '[');
    array_for_each (context, &process->contexts)
        put_context(out, *context);
    close_value(out, ']');
    open_value(out, "types", '[');
    array_for_each (type, &process->types)
        put_type(out, *type);
    close_value(out, ']');
    if (process->has_unlisted_contexts) {
        open_value(out, "lower_bounds", '[');
        put_text(out, NULL, "contexts");
        close_value(out, ']');
    }
    close_value(out, '}');
}

int stats_json_write(const struct statistics *statistics, FILE *file)
{
    struct writer writer = {.statistics = statistics, .file = file}, *out = &writer;
    time_t seconds = (time_t)(statistics->time_ns / NS_PER_SECOND);
    char time[32];

    strftime(time, sizeof(time), "%Y-%m-%dT%H:%M:%SZ", gmtime(&seconds));
    open_value(out, NULL, '{');
    put_number(out, "version", SCHEMA_VERSION);
    put_text(out, "time", time);
    put_number(out, "elapsed_ns", statistics->elapsed_ns);
    put_truth(out, "final", statistics->is_final);
    put_text(out, "instance", statistics->instance ?: "");
    put_truth(out, "partial", statistics->is_partial);
    put_pair(out, "lost", "samples", statistics->lost_samples, "events", statistics->lost_events);
    put_pair(out, "unmatched", "enters", statistics->unmatched_enters, "returns",
             statistics->unmatched_returns);
    open_value(out, "processes", '[');
    array_for_each (process, &statistics->processes)
        put_process(out, *process);
    buffer_add_text(&out->text, "]}\n");
    fwrite(out->text.data, 1, out->text.size, file);

    int error = fflush(file) || ferror(file) ? -(errno ?: EIO) : 0;

    buffer_free(&out->text);
    return error;
}
