#include "output/metrics.h"

#include "base/clock.h"
#include "base/text.h"

/* For processes, for threads and for types of context, so that none crowds out another. */
#define MAX_SERIES_PER_SUBJECT 2000
#define MAX_LABEL_CHARACTERS 200

enum subject {
    OF_TRACER,
    OF_PROCESS,
    OF_THREAD,
    OF_CONTEXTS,
    SUBJECT_COUNT,
};

static const char *const subject_names[SUBJECT_COUNT] = {"", "process", "thread", "context"};

enum metric {
    INFO,
    SAMPLES,
    LOST_SAMPLES,
    LOST_EVENTS,
    UNMATCHED_ENTERS,
    UNMATCHED_RETURNS,
    PARTIAL,
    OMITTED,
    CPU,
    PHASE,
    TIER,
    COUNTER,
    GAUGE,
    MEMORY,
    CATEGORY_RESERVED,
    CATEGORY_COMMITTED,
    LIVE,
    CLOSED,
    HEAP_USED,
    HEAP_ALLOCATED,
    HEAP_OBJECTS,
    HEAP_PEAK,
    LOWER_BOUND,
    METRIC_COUNT,
};

/* A name is "tracer_", the subject, and this. Those in seconds are kept in nanoseconds. */
static const struct {
    const char *name;
    const char *help;
} metrics[METRIC_COUNT] = {
    [INFO] = {"info", "Always 1. The label is --instance."},
    [SAMPLES] = {"samples_total", "Ticks whose stacks were received."},
    [LOST_SAMPLES] = {"lost_samples_total", "Ticks whose stacks were lost."},
    [LOST_EVENTS] = {"lost_events_total", "Other events that were lost."},
    [UNMATCHED_ENTERS] = {"unmatched_enters_total", "Probed calls with no return."},
    [UNMATCHED_RETURNS] = {"unmatched_returns_total", "Probed returns with no call."},
    [PARTIAL] = {"partial", "1 if probes may have missed events, so that counters are too low."},
    [OMITTED] = {"omitted_series", "Series that are left out, because there are too many."},
    [CPU] = {"cpu_seconds_total", "CPU time since the attach, from ticks."},
    [PHASE] = {"phase_seconds_total", "CPU time in a phase of the runtime."},
    [TIER] = {"tier_seconds_total", "CPU time by how far the code has been compiled."},
    [COUNTER] = {"events_total", "A counter of the runtime or of a probe."},
    [GAUGE] = {"level", "A gauge of the runtime."},
    [MEMORY] = {"memory_bytes", "Memory that is reserved, committed or resident, and its peaks."},
    [CATEGORY_RESERVED] = {"reserved_bytes", "Reserved memory by category."},
    [CATEGORY_COMMITTED] = {"committed_bytes", "Committed memory by category."},
    [LIVE] = {"live", "Contexts of this name that are open."},
    [CLOSED] = {"closed_total", "Contexts of this name that have closed."},
    [HEAP_USED] = {"heap_used_bytes", "Heap in use, in all open contexts of this name."},
    [HEAP_ALLOCATED] = {"heap_allocated_bytes", "Heap that they have taken from the system."},
    [HEAP_OBJECTS] = {"heap_objects", "Live objects in their heaps."},
    [HEAP_PEAK] = {"heap_peak_bytes", "The largest heap that one of them has had."},
    [LOWER_BOUND] = {"lower_bound", "1 for the figures that may be too low."},
};

struct writer {
    struct table series[SUBJECT_COUNT][METRIC_COUNT]; /* from labels to the value */
    u64 counts[SUBJECT_COUNT];
    u64 omitted[SUBJECT_COUNT];
    enum subject subject;
    struct buffer labels;
};

static void add_label(struct buffer *labels, const char *key, const char *text)
{
    SCOPED struct buffer cut = {0}, printable = {0};

    if (!key || !text || !*text)
        return;
    for (int i = 0; *text && i < MAX_LABEL_CHARACTERS; i++)
        text_add_character(&cut, text_next(&text));
    buffer_add_text(&cut, *text ? "…" : "");
    text_add_printable(&printable, buffer_text(&cut));
    buffer_printf(labels, "%s%s=\"", labels->size ? "," : "", key);
    for (size_t i = 0; i < printable.size; i++) {
        if (printable.data[i] == '"' || printable.data[i] == '\\')
            buffer_add_byte(labels, '\\');
        buffer_add_byte(labels, printable.data[i]);
    }
    buffer_add_byte(labels, '"');
}

/* With one more label, unless `key` is null. Names that differ only in invalid bytes or past the
 * cut become one series, as Prometheus refuses two equal ones. */
static void put(struct writer *out, enum metric metric, const char *key, const char *text,
                u64 value)
{
    struct table *series = &out->series[out->subject][metric];
    size_t size = out->labels.size;
    bool is_new;

    if (value == UNKNOWN)
        return;
    if (out->counts[out->subject] >= MAX_SERIES_PER_SUBJECT) {
        out->omitted[out->subject]++;
        return;
    }
    series->value_size = sizeof(u64);
    add_label(&out->labels, key, text);

    u64 *kept = table_put(series, out->labels.data, out->labels.size, &is_new);

    *kept = metric == HEAP_PEAK || metric == LOWER_BOUND ? MAX(*kept, value) : *kept + value;
    out->counts[out->subject] += is_new;
    out->labels.size = size;
}

static void put_measure(struct writer *out, const struct measure *measure)
{
    u64 value = measure_value(measure);

    if (measure->kind == MEASURE_PHASE)
        put(out, PHASE, "phase", measure->name, value);
    else if (measure->kind == MEASURE_TIER)
        put(out, TIER, "tier", measure->name, value);
    else if (measure->kind == MEASURE_GAUGE)
        put(out, GAUGE, "gauge", measure->name, value);
    else if (measure->kind == MEASURE_MEMORY && out->subject == OF_PROCESS)
        put(out, MEMORY, "measure", measure->name, value);
    else /* a thread's figures of memory only grow */
        put(out, COUNTER, "counter", measure->name, value);
}

static void put_usage(struct writer *out, const struct usage *usage, const struct type_stats *type)
{
    put(out, CPU, NULL, NULL, type && type->has_no_cpu ? UNKNOWN : usage->cpu_ns);
    array_for_each (measure, &usage->measures)
        put_measure(out, measure);
}

static void begin(struct writer *out, enum subject subject, const struct process_stats *process)
{
    out->subject = subject;
    out->labels.size = 0;
    buffer_printf(&out->labels, "pid=\"%u\"", process->pid);
    add_label(&out->labels, "process", process->name);
    for (int part = 0; part < ORIGIN_PART_COUNT; part++)
        add_label(&out->labels, origin_labels[part], process->origin.of[part]);
}

static void put_thread(struct writer *out, const struct thread_stats *thread)
{
    buffer_printf(&out->labels, ",tid=\"%u\"", thread->tid);
    add_label(&out->labels, "thread", thread->name);
    put_usage(out, &thread->usage, NULL);
    put(out, LOWER_BOUND, "of", "gauges", thread->has_lower_gauges ? 1 : UNKNOWN);
}

static void put_type(struct writer *out, const struct type_stats *type)
{
    static const char *const bounds[] = {"heap", "heap_peak", "counters", "gauges"};

    add_label(&out->labels, "kind", type->kind);
    add_label(&out->labels, "context", type->name);
    put(out, LIVE, NULL, NULL, type->live);
    put(out, CLOSED, NULL, NULL, type->all.count - type->live);
    put_usage(out, &type->all.usage, type);
    put(out, HEAP_USED, NULL, NULL, type->all.heap.used);
    put(out, HEAP_ALLOCATED, NULL, NULL, type->all.heap.allocated);
    put(out, HEAP_OBJECTS, NULL, NULL, type->all.heap.objects);
    put(out, HEAP_PEAK, NULL, NULL, type->all.heap.peak);
    for (size_t bit = 0; bit < COUNT_OF(bounds); bit++)
        put(out, LOWER_BOUND, "of", bounds[bit], (type->all.lower_bounds >> bit & 1) ?: UNKNOWN);
}

static void put_process(struct writer *out, const struct process_stats *process)
{
    begin(out, OF_PROCESS, process);
    put_usage(out, &process->usage, NULL);
    put(out, LOWER_BOUND, "of", "contexts", process->has_unlisted_contexts ? 1 : UNKNOWN);
    array_for_each (category, &process->categories) {
        put(out, CATEGORY_RESERVED, "category", category->name, category->reserved);
        put(out, CATEGORY_COMMITTED, "category", category->name, category->committed);
    }
    array_for_each (thread, &process->threads) {
        begin(out, OF_THREAD, process);
        if (!(*thread)->has_ended)
            put_thread(out, *thread);
    }
    array_for_each (type, &process->types) {
        begin(out, OF_CONTEXTS, process);
        put_type(out, *type);
    }
}

static void put_totals(struct writer *out, const struct statistics *statistics, u64 samples)
{
    out->subject = OF_TRACER;
    out->labels.size = 0;
    put(out, INFO, "name", statistics->instance, 1);
    put(out, SAMPLES, NULL, NULL, samples);
    put(out, LOST_SAMPLES, NULL, NULL, statistics->lost_samples);
    put(out, LOST_EVENTS, NULL, NULL, statistics->lost_events);
    put(out, UNMATCHED_ENTERS, NULL, NULL, statistics->unmatched_enters);
    put(out, UNMATCHED_RETURNS, NULL, NULL, statistics->unmatched_returns);
    put(out, PARTIAL, NULL, NULL, statistics->is_partial);
    for (int subject = OF_PROCESS; subject < SUBJECT_COUNT; subject++)
        put(out, OMITTED, "of", subject_names[subject], out->omitted[subject]);
}

static void write_family(const struct table *series, enum subject subject, enum metric metric,
                         struct buffer *out)
{
    SCOPED char *name = alloc_printf("tracer_%s%s%s", subject_names[subject], subject ? "_" : "",
                                     metrics[metric].name);

    buffer_printf(out, "# HELP %s %s\n# TYPE %s %s\n", name, metrics[metric].help, name,
                  text_ends_with(name, "_total") ? "counter" : "gauge");
    for (u32 id = 0; id < table_count(series); id++) {
        const char *labels = table_key(series, id, NULL);
        u64 value = *(const u64 *)table_value(series, id);

        buffer_printf(out, *labels ? "%s{%s} " : "%s%s ", name, labels);
        if (text_ends_with(name, "_seconds_total"))
            buffer_printf(out, "%llu.%09llu\n", value / NS_PER_SECOND, value % NS_PER_SECOND);
        else
            buffer_printf(out, "%lu\n", value);
    }
}

void metrics_encode(const struct statistics *statistics, u64 samples, struct buffer *out)
{
    struct writer writer = {0};

    array_for_each (process, &statistics->processes)
        if (!(*process)->has_ended)
            put_process(&writer, *process);
    put_totals(&writer, statistics, samples);
    for (int subject = 0; subject < SUBJECT_COUNT; subject++) {
        for (int metric = 0; metric < METRIC_COUNT; metric++) {
            if (table_count(&writer.series[subject][metric]))
                write_family(&writer.series[subject][metric], subject, metric, out);
            table_free(&writer.series[subject][metric]);
        }
    }
    buffer_free(&writer.labels);
}
