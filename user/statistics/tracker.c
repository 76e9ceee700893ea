#include "statistics/tracker.h"

#include "base/clock.h"
#include "event/events.h"
#include "statistics/context_heaps.h"
#include "statistics/process_stats.h"
#include "statistics/readings.h"
#include "kernel/contexts.h"

/* A context's last record may still be on its way when a reading first misses it. */
#define MAX_MISSED_READINGS 2

#define MAX_ENDED_PROCESSES 1000

void tracker_free(struct stats_tracker *tracker)
{
    if (!tracker)
        return;
    table_for_each (struct tracked_process, tracked, &tracker->by_image) {
        contexts_free(&tracked->contexts);
        process_stats_free(tracked);
    }
    array_free(&tracker->statistics.processes);
    array_free(&tracker->statistics.context_counters);
    table_free(&tracker->by_image);
    table_free(&tracker->names);
    free(tracker);
}

struct tracked_process *tracker_process(struct stats_tracker *tracker, struct process *process)
{
    bool added;
    struct tracked_process *tracked =
        table_put(&tracker->by_image, &process->image, sizeof(process->image), &added);

    if (added) {
        *tracked =
            (struct tracked_process){.process = process, .threads = TABLE_OF(struct thread_stats)};
        tracked->threads.frees_singly = true;
        contexts_init(&tracked->contexts, &tracked->stats);
        array_push(&tracker->statistics.processes, &tracked->stats);
    }
    return tracked;
}

struct thread_stats *tracker_thread(struct tracked_process *tracked, u32 tid)
{
    bool added;
    struct thread_stats *thread = table_put(&tracked->threads, &tid, sizeof(tid), &added);

    thread->tid = tid;
    if (added)
        array_push(&tracked->stats.threads, thread);
    return thread;
}

static struct context *get_labelled(struct stats_tracker *tracker, struct tracked_process *tracked,
                                    struct context_place place, u64 label)
{
    struct context *context =
        contexts_get(&tracked->contexts, place.id == CONTEXT_ID_ZERO ? 0 : place.id, place.serial,
                     place.runtime % RUNTIME_COUNT);
    const struct function *name = context_is_named(context)
                                      ? NULL
                                      : functions_find(&tracker->engine->model->functions, label);

    if (name)
        contexts_name(&tracked->contexts, context, name->name);
    return context;
}

static void add_time(struct stats_tracker *tracker, struct usage *usage, enum measure_kind kind,
                     const char *name, u64 ns)
{
    if (*name)
        readings_measure(tracker, &usage->measures, kind, name)->value += ns;
}

bool tracker_can_follow(const struct stats_tracker *tracker, enum runtime_id runtime)
{
    return tracker->has_hooks || !runtimes[runtime]->hooks || !runtimes[runtime]->has_no_list;
}

static void on_sample(void *self, const struct sample *sample)
{
    struct stats_tracker *tracker = self;
    u64 ns = sample->ticks * tracker->period_ns;

    if (!ns)
        return;

    struct tracked_process *tracked = tracker_process(tracker, sample->thread->process);
    const char *phase = traces_label(&tracker->engine->traces, sample->trace, "phase");
    const char *tier = tier_name(sample->tier.tier);
    struct usage *of_thread = &tracker_thread(tracked, sample->thread->key.tid)->usage;

    add_time(tracker, of_thread, MEASURE_PHASE, phase, ns);
    add_time(tracker, of_thread, MEASURE_TIER, tier, ns);
    add_time(tracker, &tracked->stats.usage, MEASURE_TIER, tier, ns);
    if (sample->has_unknown_context)
        measures_get(&tracked->stats.usage.measures, MEASURE_COUNTER, "ticks_in_unknown_context")
            ->value += sample->ticks;
    if (!sample->context.id ||
        !tracker_can_follow(tracker, sample->context.runtime % RUNTIME_COUNT))
        return;

    struct context *context = get_labelled(tracker, tracked, sample->context, sample->context_key);

    context->stats.usage.cpu_ns += ns;
    context->last_trace = sample->trace;
    context->last_thread = sample->thread->id;
    context->stats.has_no_label = !sample->context_key;
    add_time(tracker, &context->stats.usage, MEASURE_PHASE, phase, ns);
    add_time(tracker, &context->stats.usage, MEASURE_TIER, tier, ns);
    /* A tick that a reading has overtaken would make the heap seem to shrink and grow again. */
    if (sample->time < tracker->read_time)
        context_heaps_note(tracker, tracked, context, 0, sample->heap_bytes);
    else
        context_heaps_note(tracker, tracked, context, sample->heap_bytes, 0);
}

static struct context *take_state(struct stats_tracker *tracker, struct tracked_process *tracked,
                                  u64 id, const struct context_state *state)
{
    struct context *context = get_labelled(
        tracker, tracked, (struct context_place){id, state->serial, state->runtime, false},
        state->label);

    for (int slot = 0; slot < COUNTER_SLOTS; slot++)
        if (state->counters[slot] && tracker->slots.names[slot])
            measures_get(&context->stats.usage.measures, MEASURE_COUNTER,
                         tracker->slots.names[slot])
                ->value = state->counters[slot];
    if (state->was_created)
        context->first_objects = 0;
    context_heaps_note(tracker, tracked, context, state->heap_bytes, state->peak_bytes);
    return context;
}

static void on_context_closed(struct stats_tracker *tracker, const struct context_record *record)
{
    struct tracked_process *tracked =
        tracker_process(tracker, processes_get(tracker->threads->processes, record->thread.image,
                                               record->thread.pid));
    struct context *context = take_state(tracker, tracked, record->id, &record->state);

    /* Such a runtime has more to say, and its report ends the context. */
    if (runtimes[context->runtime]->read_report)
        return;
    if (record->objects) {
        context->stats.heap.allocated = record->allocated_bytes - 1;
        context->stats.heap.objects = record->objects - 1;
        context->stats.lower_bounds = LOWER_BOUND_PEAK;
        context_heaps_derive_frees(tracker, context);
    }
    array_for_each (measure, &context->stats.usage.measures)
        measure->value = measure->kind == MEASURE_GAUGE ? 0 : measure->value;
    context_heaps_add_history(context);
    context_heaps_close(tracker, context);
}

static void on_record(void *tracker, enum record_type type, const void *record, size_t size)
{
    (void)size;
    if (type == RECORD_CONTEXT)
        on_context_closed(tracker, record);
}

static void on_attach(void *tracker, struct process *process)
{
    tracker_process(tracker, process);
}

static void on_process(void *tracker, struct process *process, const struct process_record *record)
{
    if (record->event == PROCESS_EXEC || record->event == PROCESS_JOIN)
        tracker_process(tracker, process);
}

struct stats_tracker *tracker_new(const struct events *events)
{
    static const struct subscriber_ops subscription = {.on_attach = on_attach,
                                                       .on_process = on_process,
                                                       .on_sample = on_sample,
                                                       .on_report = tracker_on_report,
                                                       .on_record = on_record,
                                                       .mark_in_use = tracker_mark_in_use,
                                                       .forget_unused = tracker_forget_unused};
    struct stats_tracker *tracker = alloc_zeroed(sizeof(*tracker));

    *tracker = (struct stats_tracker){
        .statistics.instance = events->instance,
        .engine = events->engine,
        .threads = &events->engine->model->threads,
        .vmem = (const struct vmem *)events_find(events, &vmem_event),
        .objects = (const struct objects *)events_find(events, &objects_event),
        .has_rss = events->settings->features.rss,
        .has_hooks = events->settings->features.has_probes,
        .period_ns = events_tick_ns(events),
        .by_image = TABLE_OF(struct tracked_process)};
    tracker->by_image.frees_singly = true;
    slots_init(&tracker->slots);
    subscribe(&events->engine->model->subscribers, &subscription, tracker);
    return tracker;
}

static bool visit_state(void *context, const void *entry, const void *value)
{
    const struct context_key *key = entry;
    const struct context_state *state = value;
    struct stats_tracker *tracker = context;
    struct tracked_process *tracked =
        tracker_process(tracker, processes_get(tracker->threads->processes, key->image, 0));

    if (!tracked->is_retired && state->serial) {
        struct context *known = take_state(tracker, tracked, key->id, state);

        known->is_seen |= !runtimes[known->runtime]->read_statistics;
    }
    return tracked->is_retired;
}

static void end_reading(struct stats_tracker *tracker, struct tracked_process *tracked,
                        bool is_running)
{
    array_for_each (stats, &tracked->stats.contexts) {
        struct context *context = context_of(*stats);

        if (context->stats.is_closed)
            continue;
        context->missed = context->is_seen || !is_running ? 0 : context->missed + 1;
        if (context->has_read_counters &&
            (context->missed || (!is_running && !tracked->has_final_figures)))
            context->stats.lower_bounds |= LOWER_BOUND_COUNTERS | LOWER_BOUND_PEAK;
        if (!context->missed)
            context_heaps_add_history(context);
        context->is_seen = false;
        if (context->missed < MAX_MISSED_READINGS)
            continue;
        kernel_forget_context(threads_kernel(tracker->threads),
                              (struct context_key){tracked->process->image, context->stats.id},
                              context->serial);
        context_heaps_close(tracker, context);
    }
}

static void read_process(struct stats_tracker *tracker, struct tracked_process *tracked)
{
    const struct process *process = tracked->process;
    pid_t tid = process->has_ended ? 0 : process_live_thread((pid_t)process->pid);
    struct process_state state = kernel_process(threads_kernel(tracker->threads), process->pid);

    tid = state.image == process->image && !(state.flags & PROCESS_AWAITS_EXEC) ? tid : 0;
    for (int runtime = 0; tid && runtime < RUNTIME_COUNT; runtime++)
        readings_ask_runtime(tracker, tracked, runtime, tid);
    end_reading(tracker, tracked, tid);
    process_stats_read(tracker, tracked, tid);
}

void tracker_total(struct stats_tracker *tracker)
{
    const struct counter_slots *slots = &tracker->slots;
    struct statistics *statistics = &tracker->statistics;

    statistics->context_counters.count = 0;
    for (int slot = 0; slot < COUNTER_SLOTS; slot++)
        if ((slots->counted & ~slots->for_threads) >> slot & 1)
            array_push(&statistics->context_counters, slots->names[slot]);
    array_for_each (process, &statistics->processes) {
        struct tracked_process *tracked = (struct tracked_process *)*process;

        tracked->stats.pid = tracked->process->pid;
        tracked->stats.name = tracked->process->name;
        tracked->stats.origin = tracked->process->origin;
        contexts_total(&tracked->contexts);

        struct thread_stats *stand_in =
            table_get(&tracked->threads, &(u32){ENDED_THREADS_TID}, sizeof(u32));

        if (stand_in)
            stand_in->is_hidden = true;
    }
}

void tracker_read(struct stats_tracker *tracker, bool is_baseline)
{
    tracker->is_baseline = is_baseline;
    process_stats_count_threads(tracker);
    kernel_each_entry(threads_kernel(tracker->threads), "contexts", visit_state, tracker);
    for (size_t i = 0; i < tracker->statistics.processes.count; i++) {
        struct tracked_process *tracked =
            (struct tracked_process *)tracker->statistics.processes.items[i];

        if (!tracked->is_retired)
            read_process(tracker, tracked);
    }
    tracker->is_baseline = false;
    tracker_total(tracker);
    tracker->read_time = now_ns();
}

/* A process that the user named keeps its contexts, because the last report is about to come. */
static void retire(struct tracked_process *tracked)
{
    const struct process *process = tracked->process;

    if (!tracked->stats.has_ended || (process->is_named && !process->was_replaced))
        return;
    array_for_each (context, &tracked->stats.contexts)
        (*context)->is_closed = true;
    tracked->is_retired = true;
}

void tracker_fold(struct stats_tracker *tracker)
{
    struct statistics *statistics = &tracker->statistics;
    size_t kept = 0, retired = 0;

    array_for_each (process, &statistics->processes) {
        struct tracked_process *tracked = (struct tracked_process *)*process;

        retire(tracked);
        contexts_fold(&tracked->contexts);
        retired += tracked->is_retired;
    }
    array_for_each (process, &statistics->processes) {
        if (((struct tracked_process *)*process)->is_retired && retired > MAX_ENDED_PROCESSES)
            retired--;
        else
            statistics->processes.items[kept++] = *process;
    }
    statistics->processes.count = kept;
    tracker->closed_count = 0;
}
