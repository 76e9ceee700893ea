#include "collect/statistician.h"

#include "base/clock.h"
#include "collect/process_stats.h"
#include "kernel/contexts.h"

/* A context's last record may still be on its way when a reading first misses it. */
#define MAX_MISSED_READINGS 2
#define MAX_NAMES 4096
#define MAX_ENDED_PROCESSES 1000

struct sink_context {
    struct statistician *statistician;
    struct watched *watched;
    enum runtime_id runtime;
};

static struct kernel *kernel_of(const struct statistician *statistician)
{
    return statistician->threads->processes->files->kernel;
}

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

static const char *kept_name(struct statistician *statistician, const char *name)
{
    if (table_count(&statistician->names) >= MAX_NAMES &&
        table_find(&statistician->names, name, strlen(name)) == TABLE_NONE)
        return "[other counters]";
    return table_key(&statistician->names,
                     table_intern(&statistician->names, name, strlen(name), NULL), NULL);
}

/* For a name that may not last. */
static struct measure *kept_measure(struct statistician *statistician, struct measures *measures,
                                    enum measure_kind kind, const char *name)
{
    return measures_find(measures, kind, name)
               ?: measures_get(measures, kind, kept_name(statistician, name));
}

static struct context *get_labelled(struct statistician *statistician, struct watched *watched,
                                    struct context_place place, u64 label)
{
    struct context *context =
        contexts_get(&watched->contexts, place.id == CONTEXT_ID_ZERO ? 0 : place.id, place.serial,
                     place.runtime % RUNTIME_COUNT);
    const struct function *name =
        context->stats.type ? NULL : functions_find(statistician->functions, label);

    if (name)
        contexts_name(&watched->contexts, context, name->name);
    return context;
}

static void close_context(struct statistician *statistician, struct context *context)
{
    statistician->closed_count += !context->stats.is_closed;
    context->stats.is_closed = true;
}

/* Both are plus one. A peak that has risen was a size too, although no one looked then. */
static void note_heap(struct statistician *statistician, struct watched *watched,
                      struct context *context, u64 used, u64 peak)
{
    struct heap_size *heap = &context->stats.heap;
    bool has_risen = peak > heap->peak + 1 && peak > used && !statistician->is_baseline;

    heap->peak = MAX(MAX(heap->peak + 1, peak), used) - 1;
    heap->used = used ? used - 1 : heap->used;
    if (has_risen && statistician->on_heap)
        statistician->on_heap(statistician->observer, watched, context, peak - 1);
    if (used && statistician->on_heap)
        statistician->on_heap(statistician->observer, watched, context, used - 1);
}

/* Blocks that a collector frees are not seen one by one: they are what was allocated and is gone.
 * The count of allocations is the older, so this is never too high. */
static void derive_frees(const struct statistician *statistician, struct context *context)
{
    struct context_stats *stats = &context->stats;
    const char *const *names = statistician->slots->names;

    if (!runtimes[context->runtime]->contexts_have_own_heaps ||
        !(statistician->slots->counted >> SLOT_ALLOCS & 1) || context->first_objects == UNKNOWN ||
        stats->heap.objects == UNKNOWN || (stats->lower_bounds & LOWER_BOUND_HEAP))
        return;

    u64 had =
        context->first_objects +
        measure_value(measures_find(&stats->usage.measures, MEASURE_COUNTER, names[SLOT_ALLOCS]));
    struct measure *frees =
        measures_get(&stats->usage.measures, MEASURE_COUNTER, names[SLOT_FREES]);

    frees->value = MAX(frees->value, had - MIN(had, stats->heap.objects));
}

void statistician_on_tick(struct statistician *statistician, const struct thread *thread, u64 time,
                          u64 heap_bytes)
{
    struct watched *watched = statistician_watch(statistician, thread->process);
    const struct function *phase = functions_find(statistician->functions, thread->last_phase);
    struct usage *by_thread = &statistician_thread(watched, thread->key.tid)->usage;

    if (phase)
        kept_measure(statistician, &by_thread->measures, MEASURE_PHASE, phase->name)->value +=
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
        kept_measure(statistician, &context->stats.usage.measures, MEASURE_PHASE, phase->name)
            ->value += statistician->period_ns;
    /* A tick that a reading has overtaken would make the heap seem to shrink and grow again. */
    if (time < statistician->read_time)
        note_heap(statistician, watched, context, 0, heap_bytes);
    else
        note_heap(statistician, watched, context, heap_bytes, 0);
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
    note_heap(statistician, watched, context, state->heap_bytes, state->peak_bytes);
    return context;
}

static void end_history(struct context *context)
{
    if (context->stats.heap.used != UNKNOWN)
        history_add(&context->stats.history, context->stats.heap.used);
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
        derive_frees(statistician, context);
    }
    array_for_each (measure, &context->stats.usage.measures)
        measure->value = measure->kind == MEASURE_GAUGE ? 0 : measure->value;
    end_history(context);
    close_context(statistician, context);
}

static void take_measures(struct statistician *statistician, struct measures *measures,
                          const struct reading *reading)
{
    for (const struct measure *read = reading->measures; read < reading->measures + reading->count;
         read++) {
        struct measure *kept = kept_measure(statistician, measures, read->kind, read->name);

        /* A report can be older than the last reading. */
        kept->value = read->kind == MEASURE_COUNTER ? MAX(kept->value, read->value) : read->value;
        if (statistician->is_baseline && read->kind == MEASURE_COUNTER)
            kept->base = read->value;
    }
}

static void name_by_label(const struct sink_context *sink, struct context *context,
                          const struct memory *memory)
{
    const struct runtime_instance *instance =
        process_runtime(sink->watched->process, sink->runtime);
    struct script_function read = {0};

    if (runtimes[sink->runtime]->read_function(instance, memory, context->label, &read))
        contexts_name(&sink->watched->contexts, context, buffer_text(&read.name));
    script_function_free(&read);
}

static void take_context(const struct sink_context *sink, const struct reading *reading,
                         const struct memory *memory)
{
    struct statistician *statistician = sink->statistician;
    struct context *context =
        contexts_get(&sink->watched->contexts, reading->id, reading->serial, sink->runtime);
    struct context_stats *stats = &context->stats;

    if (reading->may_be_of_next && reading->serial &&
        kernel_context_serial(kernel_of(statistician),
                              (struct context_key){sink->watched->process->image, reading->id}) !=
            reading->serial)
        return;
    /* Another has taken its place. */
    if (stats->is_closed || (context->label && context->label != reading->label))
        return;
    context->label = reading->label;
    context->address = reading->address ?: context->address;
    context->is_seen = true;
    if (!stats->type)
        name_by_label(sink, context, memory);
    take_measures(statistician, &stats->usage.measures, reading);
    for (size_t i = 0; i < reading->count; i++)
        context->has_read_counters |= reading->measures[i].kind == MEASURE_COUNTER;
    if (reading->is_unmeasured && reading->is_closed)
        close_context(statistician, context);
    if (reading->is_unmeasured)
        return;
    stats->heap.allocated = reading->allocated_bytes - 1;
    stats->heap.objects = reading->objects - 1;
    stats->lower_bounds = (reading->is_lower_bound ? LOWER_BOUND_HEAP | LOWER_BOUND_GAUGES : 0) |
                          (reading->used_bytes && !reading->peak_bytes ? LOWER_BOUND_PEAK : 0);
    if (statistician->is_baseline && !reading->is_lower_bound)
        context->first_objects = stats->heap.objects;
    note_heap(statistician, sink->watched, context, reading->used_bytes, reading->peak_bytes);
    derive_frees(statistician, context);
    if (reading->is_closed) {
        end_history(context);
        close_context(statistician, context);
    }
}

static void take_reading(void *context, const struct reading *reading, const struct memory *memory)
{
    const struct sink_context *sink = context;
    struct watched *watched = sink->watched;

    if (reading->subject == SUBJECT_CONTEXT) {
        take_context(sink, reading, memory);
    } else if (reading->subject == SUBJECT_PROCESS) {
        watched->has_said_goodbye |= reading->is_final;
        watched->stats.has_unlisted_contexts |= reading->is_lower_bound;
        take_measures(sink->statistician, &watched->stats.usage.measures, reading);
    } else {
        u32 tid = process_stats_find_thread(sink->statistician, watched, reading);
        struct thread_stats *thread = tid ? statistician_thread(watched, tid) : NULL;

        if (thread) {
            thread->has_lower_gauges = reading->is_lower_bound;
            take_measures(sink->statistician, &thread->usage.measures, reading);
        }
    }
}

void statistician_on_report(struct statistician *statistician, const struct process *process,
                            const struct function_record *record, const struct memory *memory)
{
    struct sink_context context = {statistician, statistician_watch(statistician, process),
                                   record->runtime};

    runtimes[record->runtime]->read_report(
        process_runtime(process, record->runtime), memory, record->address,
        &(struct reading_sink){.take = take_reading, .context = &context});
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

static void ask_runtime(struct statistician *statistician, struct watched *watched,
                        enum runtime_id runtime, pid_t tid)
{
    struct runtime_instance *instance = process_runtime(watched->process, runtime);
    struct sink_context context = {statistician, watched, runtime};
    ARRAY(struct known_context) known = {0};

    if (!instance || !runtimes[runtime]->read_statistics)
        return;
    watched->stats.has_unlisted_contexts |=
        runtimes[runtime]->has_no_list && statistician->is_baseline;
    array_for_each (stats, &watched->stats.contexts) {
        const struct context *one = context_of(*stats);
        const struct thread *thread = one->last_thread == TABLE_NONE
                                          ? NULL
                                          : threads_by_id(statistician->threads, one->last_thread);

        if (runtimes[runtime]->has_no_list && one->runtime == runtime && !one->stats.is_closed)
            array_push(&known, {one->stats.id, one->serial, thread ? thread->thread_pointer : 0,
                                one->address});
    }
    runtimes[runtime]->read_statistics(instance, &(struct memory){.tid = tid},
                                       &(struct reading_sink){take_reading, &context, known.items,
                                                              known.count,
                                                              statistician->heap_limit});
    array_free(&known);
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
            end_history(context);
        context->is_seen = false;
        if (context->missed < MAX_MISSED_READINGS)
            continue;
        kernel_forget_context(kernel_of(statistician),
                              (struct context_key){watched->process->image, context->stats.id},
                              context->serial);
        close_context(statistician, context);
    }
}

static void read_process(struct statistician *statistician, struct watched *watched)
{
    const struct process *process = watched->process;
    pid_t tid = process->has_ended ? 0 : process_live_thread((pid_t)process->pid);
    struct process_state state = kernel_process(kernel_of(statistician), process->pid);

    tid = state.image == process->image && !(state.flags & PROCESS_AWAITS_EXEC) ? tid : 0;
    for (int runtime = 0; tid && runtime < RUNTIME_COUNT; runtime++)
        ask_runtime(statistician, watched, runtime, tid);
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
    kernel_each_context(kernel_of(statistician), visit_state, statistician);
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
