#include "statistics/readings.h"

#include "statistics/context_heaps.h"
#include "statistics/process_stats.h"
#include "kernel/contexts.h"
#include "model/attachments.h"

#define MAX_NAMES 4096

struct sink_context {
    struct stats_tracker *tracker;
    struct tracked_process *tracked;
    enum runtime_id runtime;
};

static const char *kept_name(struct stats_tracker *tracker, const char *name)
{
    if (table_count(&tracker->names) >= MAX_NAMES &&
        table_find(&tracker->names, name, strlen(name)) == TABLE_NONE)
        return "[other counters]";
    return table_key(&tracker->names, table_intern(&tracker->names, name, strlen(name), NULL),
                     NULL);
}

struct measure *readings_measure(struct stats_tracker *tracker, struct measures *measures,
                                 enum measure_kind kind, const char *name)
{
    return measures_find(measures, kind, name)
               ?: measures_get(measures, kind, kept_name(tracker, name));
}

static void take_measures(struct stats_tracker *tracker, struct measures *measures,
                          const struct reading *reading)
{
    for (const struct measure *read = reading->measures; read < reading->measures + reading->count;
         read++) {
        struct measure *kept = readings_measure(tracker, measures, read->kind, read->name);

        /* A report can be older than the last reading. */
        kept->value = read->kind == MEASURE_COUNTER ? MAX(kept->value, read->value) : read->value;
        if (tracker->is_baseline && read->kind == MEASURE_COUNTER)
            kept->base = read->value;
    }
}

static void name_by_label(const struct sink_context *sink, struct context *context,
                          const struct memory *memory)
{
    const struct runtime_instance *instance =
        process_runtime(sink->tracked->process, sink->runtime);
    struct script_function read = {0};

    if (runtimes[sink->runtime]->read_function(instance, memory, context->label, &read))
        contexts_name(&sink->tracked->contexts, context, buffer_text(&read.name));
    script_function_free(&read);
}

static void take_context(const struct sink_context *sink, const struct reading *reading,
                         const struct memory *memory)
{
    struct stats_tracker *tracker = sink->tracker;
    struct context *context =
        contexts_get(&sink->tracked->contexts, reading->id, reading->serial, sink->runtime);
    struct context_stats *stats = &context->stats;

    if (reading->may_be_of_next && reading->serial &&
        kernel_context_serial(threads_kernel(tracker->threads),
                              (struct context_key){sink->tracked->process->image, reading->id}) !=
            reading->serial)
        return;
    /* Another has taken its place. */
    if (stats->is_closed || (context->label && context->label != reading->label))
        return;
    context->label = reading->label;
    context->is_seen = true;
    if (!context_is_named(context))
        name_by_label(sink, context, memory);
    if (context_is_named(context))
        stats->type->has_no_cpu = reading->has_no_ticks;
    take_measures(tracker, &stats->usage.measures, reading);
    for (size_t i = 0; i < reading->count; i++)
        context->has_read_counters |= reading->measures[i].kind == MEASURE_COUNTER;
    if (reading->is_unmeasured && reading->is_closed)
        context_heaps_close(tracker, context);
    if (reading->is_unmeasured)
        return;
    stats->heap.allocated = reading->allocated_bytes - 1;
    stats->heap.objects = reading->objects - 1;
    stats->lower_bounds = (reading->is_lower_bound ? LOWER_BOUND_HEAP | LOWER_BOUND_GAUGES : 0) |
                          (reading->used_bytes && !reading->peak_bytes ? LOWER_BOUND_PEAK : 0);
    if (tracker->is_baseline && !reading->is_lower_bound)
        context->first_objects = stats->heap.objects;
    context_heaps_note(tracker, sink->tracked, context, reading->used_bytes, reading->peak_bytes);
    context_heaps_derive_frees(tracker, context);
    if (reading->is_closed) {
        context_heaps_add_history(context);
        context_heaps_close(tracker, context);
    }
}

static void take_reading(void *context, const struct reading *reading, const struct memory *memory)
{
    const struct sink_context *sink = context;
    struct tracked_process *tracked = sink->tracked;

    if (reading->subject == SUBJECT_CONTEXT && runtimes[sink->runtime]->sizes_contexts_by_walking) {
        struct reading with_sizes = *reading;

        objects_add_sizes(sink->tracker->objects, tracked->process, sink->runtime, &with_sizes);
        take_context(sink, &with_sizes, memory);
    } else if (reading->subject == SUBJECT_CONTEXT) {
        take_context(sink, reading, memory);
    } else if (reading->subject == SUBJECT_PROCESS) {
        tracked->has_final_figures |= reading->is_final;
        tracked->stats.has_unlisted_contexts |= reading->is_lower_bound;
        take_measures(sink->tracker, &tracked->stats.usage.measures, reading);
    } else {
        u32 tid = process_stats_find_thread(sink->tracker, tracked, reading);
        struct thread_stats *thread = tid ? tracker_thread(tracked, tid) : NULL;

        if (thread) {
            thread->has_lower_gauges = reading->is_lower_bound;
            take_measures(sink->tracker, &thread->usage.measures, reading);
        }
    }
}

void tracker_on_report(void *tracker, struct process *process, const struct function_record *record,
                       const struct memory *memory)
{
    struct sink_context context = {tracker, tracker_process(tracker, process), record->runtime};

    runtimes[record->runtime]->read_report(
        process_runtime(process, record->runtime), memory, record->address,
        &(struct reading_sink){.take = take_reading, .context = &context});
}

void readings_ask_runtime(struct stats_tracker *tracker, struct tracked_process *tracked,
                          enum runtime_id runtime, pid_t tid)
{
    struct runtime_instance *instance = process_runtime(tracked->process, runtime);
    struct sink_context context = {tracker, tracked, runtime};
    SCOPED ARRAY(struct known_context) known = {0};

    if (!instance || !runtimes[runtime]->read_statistics)
        return;
    tracked->stats.has_unlisted_contexts |=
        (runtimes[runtime]->has_no_list && tracker->is_baseline) ||
        !tracker_can_follow(tracker, runtime);
    array_reserve(&known, 0); /* runtimes compute its end, which NULL has not */
    array_for_each (stats, &tracked->stats.contexts) {
        const struct context *one = context_of(*stats);
        const struct thread *thread = one->last_thread == TABLE_NONE
                                          ? NULL
                                          : threads_by_id(tracker->threads, one->last_thread);

        if (runtimes[runtime]->has_no_list && one->runtime == runtime && !one->stats.is_closed)
            array_push(&known, {one->stats.id, one->serial, thread ? thread->thread_pointer : 0});
    }
    runtimes[runtime]->read_statistics(instance, &(struct memory){.tid = tid},
                                       &(struct reading_sink){take_reading, &context, known.items,
                                                              known.count, tracker->heap_limit});
}
