#include "statistics/statistician.h"

#include "base/clock.h"
#include "statistics/context_heaps.h"
#include "statistics/process_stats.h"
#include "statistics/readings.h"
#include "kernel/contexts.h"

/* A context's last record may still be on its way when a reading first misses it. */
#define MAX_MISSED_READINGS 2

#define MAX_ENDED_PROCESSES 1000

struct statistician *statistician_new(struct threads *threads, const struct functions *functions,
                                      const struct counter_slots *slots, u64 period_ns)
{
    struct statistician *statistician = alloc_zeroed(sizeof(*statistician));

    *statistician = (struct statistician){.threads = threads,
                                          .functions = functions,
                                          .slots = slots,
                                          .period_ns = period_ns,
                                          .by_image = TABLE_OF(struct watched)};
    statistician->by_image.frees_singly = true;
    return statistician;
}

void statistician_free(struct statistician *statistician)
{
    if (!statistician)
        return;
    for (u32 id = 0; id < table_count(&statistician->by_image); id++) {
        struct watched *watched = table_value(&statistician->by_image, id);

        contexts_free(&watched->contexts);
        process_stats_free(watched);
    }
    array_free(&statistician->statistics.processes);
    array_free(&statistician->statistics.context_counters);
    table_free(&statistician->by_image);
    table_free(&statistician->names);
    free(statistician);
}

struct watched *statistician_watch(struct statistician *statistician, const struct process *process)
{
    bool added;
    struct watched *watched =
        table_put(&statistician->by_image, &process->image, sizeof(process->image), &added);

    if (added) {
        *watched = (struct watched){.process = process, .threads = TABLE_OF(struct thread_stats)};
        watched->threads.frees_singly = true;
        contexts_init(&watched->contexts, &watched->stats);
        array_push(&statistician->statistics.processes, &watched->stats);
    }
    return watched;
}

struct thread_stats *statistician_thread(struct watched *watched, u32 tid)
{
    bool added;
    struct thread_stats *thread = table_put(&watched->threads, &tid, sizeof(tid), &added);

    thread->tid = tid;
    if (added)
        array_push(&watched->stats.threads, thread);
    return thread;
}

static struct context *get_labelled(struct statistician *statistician, struct watched *watched,
                                    struct context_place place, u64 label)
{
    struct context *context =
        contexts_get(&watched->contexts, place.id == CONTEXT_ID_ZERO ? 0 : place.id, place.serial,
                     place.runtime % RUNTIME_COUNT);
    const struct function *name =
        context_is_named(context) ? NULL : functions_find(statistician->functions, label);

    if (name)
        contexts_name(&watched->contexts, context, name->name);
    return context;
}

void statistician_on_tick(struct statistician *statistician, const struct thread *thread, u64 time,
                          u64 heap_bytes)
{
    struct watched *watched = statistician_watch(statistician, thread->process);
    const struct function *phase = functions_find(statistician->functions, thread->last_phase);
    struct usage *by_thread = &statistician_thread(watched, thread->key.tid)->usage;

    if (phase)
        readings_measure(statistician, &by_thread->measures, MEASURE_PHASE, phase->name)->value +=
            statistician->period_ns;
    if (!thread->last_place.id)
        return;

    struct context *context =
        get_labelled(statistician, watched, thread->last_place, thread->last_context);

    context->stats.usage.cpu_ns += statistician->period_ns;
    context->last_stack = thread->last_stack;
    context->last_thread = thread->id;
    context->stats.has_no_label = !thread->last_context;
    if (phase)
        readings_measure(statistician, &context->stats.usage.measures, MEASURE_PHASE, phase->name)
            ->value += statistician->period_ns;
    /* A tick that a reading has overtaken would make the heap seem to shrink and grow again. */
    if (time < statistician->read_time)
        context_heaps_note(statistician, watched, context, 0, heap_bytes);
    else
        context_heaps_note(statistician, watched, context, heap_bytes, 0);
}

static struct context *take_state(struct statistician *statistician, struct watched *watched,
                                  u64 id, const struct context_state *state)
{
    struct context *context = get_labelled(
        statistician, watched, (struct context_place){id, state->serial, state->runtime, false},
        state->label);

    for (int slot = 0; slot < COUNTER_SLOTS; slot++)
        if (state->counters[slot] && statistician->slots->names[slot])
            measures_get(&context->stats.usage.measures, MEASURE_COUNTER,
                         statistician->slots->names[slot])
                ->value = state->counters[slot];
    if (state->was_created)
        context->first_objects = 0;
    context_heaps_note(statistician, watched, context, state->heap_bytes, state->peak_bytes);
    return context;
}

void statistician_on_close(struct statistician *statistician, const struct context_record *record)
{
    struct watched *watched =
        statistician_watch(statistician, processes_get(statistician->threads->processes,
                                                       record->thread.image, record->thread.pid));
    struct context *context = take_state(statistician, watched, record->id, &record->state);

    /* Such a runtime has more to say, and its report ends the context. */
    if (runtimes[context->runtime]->read_report)
        return;
    if (record->objects) {
        context->stats.heap.allocated = record->allocated_bytes - 1;
        context->stats.heap.objects = record->objects - 1;
        context->stats.lower_bounds = LOWER_BOUND_PEAK;
        context_heaps_derive_frees(statistician, context);
    }
    array_for_each (measure, &context->stats.usage.measures)
        measure->value = measure->kind == MEASURE_GAUGE ? 0 : measure->value;
    context_heaps_add_history(context);
    context_heaps_close(statistician, context);
}

static bool visit_state(void *context, const struct context_key *key,
                        const struct context_state *state)
{
    struct statistician *statistician = context;
    struct watched *watched = statistician_watch(
        statistician, processes_get(statistician->threads->processes, key->image, 0));

    if (!watched->is_retired && state->serial) {
        struct context *known = take_state(statistician, watched, key->id, state);

        known->is_seen |= !runtimes[known->runtime]->read_statistics;
    }
    return watched->is_retired;
}

static void end_reading(struct statistician *statistician, struct watched *watched, bool is_running)
{
    array_for_each (stats, &watched->stats.contexts) {
        struct context *context = context_of(*stats);

        if (context->stats.is_closed)
            continue;
        context->missed = context->is_seen || !is_running ? 0 : context->missed + 1;
        if (context->has_read_counters &&
            (context->missed || (!is_running && !watched->has_said_goodbye)))
            context->stats.lower_bounds |= LOWER_BOUND_COUNTERS | LOWER_BOUND_PEAK;
        if (!context->missed)
            context_heaps_add_history(context);
        context->is_seen = false;
        if (context->missed < MAX_MISSED_READINGS)
            continue;
        kernel_forget_context(threads_kernel(statistician->threads),
                              (struct context_key){watched->process->image, context->stats.id},
                              context->serial);
        context_heaps_close(statistician, context);
    }
}

static void read_process(struct statistician *statistician, struct watched *watched)
{
    const struct process *process = watched->process;
    pid_t tid = process->has_ended ? 0 : process_live_thread((pid_t)process->pid);
    struct process_state state =
        kernel_process(threads_kernel(statistician->threads), process->pid);

    tid = state.image == process->image && !(state.flags & PROCESS_AWAITS_EXEC) ? tid : 0;
    for (int runtime = 0; tid && runtime < RUNTIME_COUNT; runtime++)
        readings_ask_runtime(statistician, watched, runtime, tid);
    end_reading(statistician, watched, tid);
    process_stats_read(statistician, watched, tid);
}

void statistician_total(struct statistician *statistician)
{
    const struct counter_slots *slots = statistician->slots;
    struct statistics *statistics = &statistician->statistics;

    statistics->context_counters.count = 0;
    for (int slot = 0; slot < COUNTER_SLOTS; slot++)
        if ((slots->counted & ~slots->for_threads) >> slot & 1)
            array_push(&statistics->context_counters, slots->names[slot]);
    array_for_each (process, &statistics->processes) {
        struct watched *watched = (struct watched *)*process;

        watched->stats.pid = watched->process->pid;
        watched->stats.name = watched->process->name;
        watched->stats.container = watched->process->container;
        contexts_total(&watched->contexts);

        struct thread_stats *stand_in =
            table_get(&watched->threads, &(u32){ENDED_THREADS_TID}, sizeof(u32));

        if (stand_in)
            stand_in->is_hidden = true;
    }
}

void statistician_read(struct statistician *statistician, bool is_baseline)
{
    statistician->is_baseline = is_baseline;
    process_stats_count_threads(statistician);
    kernel_each_context(threads_kernel(statistician->threads), visit_state, statistician);
    for (size_t i = 0; i < statistician->statistics.processes.count; i++) {
        struct watched *watched = (struct watched *)statistician->statistics.processes.items[i];

        if (!watched->is_retired)
            read_process(statistician, watched);
    }
    statistician->is_baseline = false;
    statistician_total(statistician);
    statistician->read_time = now_ns();
}

/* A process that the user named keeps its contexts, because the last report is about to come. */
static void retire(struct watched *watched)
{
    const struct process *process = watched->process;

    if (!watched->stats.has_ended || (process->is_named && !process->was_replaced))
        return;
    array_for_each (context, &watched->stats.contexts)
        (*context)->is_closed = true;
    watched->is_retired = true;
}

void statistician_fold(struct statistician *statistician)
{
    struct statistics *statistics = &statistician->statistics;
    size_t kept = 0, retired = 0;

    array_for_each (process, &statistics->processes) {
        struct watched *watched = (struct watched *)*process;

        retire(watched);
        contexts_fold(&watched->contexts);
        retired += watched->is_retired;
    }
    array_for_each (process, &statistics->processes) {
        if (((struct watched *)*process)->is_retired && retired > MAX_ENDED_PROCESSES)
            retired--;
        else
            statistics->processes.items[kept++] = *process;
    }
    statistics->processes.count = kept;
    statistician->closed_count = 0;
}
