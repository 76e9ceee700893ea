#include "stack/engine.h"

#include "base/clock.h"
#include "kernel/support.h"
#include "stack/samples.h"
#include "stack/waiting.h"

/* How often to look whether the files that are being loaded are done. */
#define LOADING_INTERVAL NS_PER_MS

void engine_init(struct engine *engine, struct model *model, enum frame_choice choice)
{
    *engine = (struct engine){
        .model = model,
        .stacks = {choice, &model->files, .functions = &model->functions},
        .traces.by_key = TABLE_OF(struct keyed_trace),
        .kernel_depth = MIN(kernel_max_stack_depth(), MAX_KERNEL_FRAMES),
    };
    jit_names_init(&engine->jit_names, model->kernel, &model->functions);
    subscribe(&model->subscribers, &jit_names_subscription, &engine->jit_names);
}

void engine_free(struct engine *engine)
{
    array_for_each (sample, &engine->waiting)
        free(sample->record);
    array_free(&engine->waiting);
    traces_free(&engine->traces);
    stacks_free(&engine->stacks);
    jit_names_free(&engine->jit_names);
}

void engine_take_record(void *context, const void *record, size_t size)
{
    struct engine *engine = context;
    enum record_type type = *(const u8 *)record;

    if (type == RECORD_SAMPLE)
        samples_take(engine, record, size);
    else if (type == RECORD_FUNCTION)
        model_on_function(engine->model, record, size);
    else if (type == RECORD_PROCESS)
        model_on_process(engine->model, record);
    else
        NOTIFY(&engine->model->subscribers, on_record, type, record, size);
}

u64 engine_drain(struct engine *engine)
{
    struct model *model = engine->model;

    engine->is_behind = !kernel_drain(model->kernel, engine_take_record, engine);
    waiting_finish(engine, false);
    processes_untrack_exited(&model->processes);
    threads_untrack_ended(&model->threads);

    u64 due = threads_name_young(&model->threads);

    array_for_each (subscriber, &model->subscribers.all) {
        u64 wanted = subscriber->ops->poll ? subscriber->ops->poll(subscriber->self) : due;

        due = MIN(due, wanted);
    }
    return model->files.loader.batch.count ? MIN(due, LOADING_INTERVAL) : due;
}

static void update_threads(struct engine *engine)
{
    struct threads *threads = &engine->model->threads;

    for (EACH_ID(id, &threads->by_key))
        samples_repeat_last_tick(engine, table_value(&threads->by_key, id));
    threads_update(threads);
    engine->totals.kernel = kernel_counters(engine->model->kernel);
}

/* Until the end, a tick that the kernel has counted may be on its way, and is not lost. */
void engine_update(struct engine *engine)
{
    struct totals *totals = &engine->totals;

    waiting_finish(engine, true);
    update_threads(engine);
    totals->lost = totals->kernel.lost_ticks + totals->kernel.untracked_ticks;
    totals->ticks = totals->samples + totals->lost;
}

void engine_finish(struct engine *engine)
{
    struct model *model = engine->model;
    struct totals *totals = &engine->totals;

    kernel_drain(model->kernel, engine_take_record, engine);
    waiting_finish(engine, true);
    NOTIFY(&model->subscribers, finish);
    update_threads(engine);
    table_for_each (const struct thread, thread, &model->threads.by_key) {
        for (int i = 0; i < THREAD_COUNT_COUNT; i++)
            totals->counts[i] += thread->counts[i];
    }
    totals->ticks = totals->kernel.untracked_ticks + totals->counts[THREAD_TICKS];
    totals->lost = totals->ticks - MIN(totals->samples, totals->ticks);
}

u32 engine_find_trace(struct engine *engine, u64 key)
{
    struct keyed_trace *keyed = table_get(&engine->traces.by_key, &key, sizeof(key));

    if (!keyed)
        return TABLE_NONE;
    keyed->idle_sweeps = 0;
    return keyed->id;
}

u32 engine_keyed_trace(struct engine *engine, u64 key, const struct thread *thread)
{
    u32 id = engine_find_trace(engine, key);

    if (key && id == TABLE_NONE && engine->waiting.count) {
        waiting_finish(engine, true);
        id = engine_find_trace(engine, key);
    }
    engine->totals.lost_keyed_stacks += key && id == TABLE_NONE;
    return id == TABLE_NONE ? engine_marker_trace(engine, thread, MARKER_UNKNOWN_STACK) : id;
}

u32 engine_marker_trace(struct engine *engine, const struct thread *thread, enum marker marker)
{
    return traces_add(&engine->traces, (struct trace){thread->id, NO_LABELS,
                                                      stacks_marker(&engine->stacks, marker)});
}

u32 engine_add_names(struct engine *engine, struct trace trace, const char *const *names,
                     size_t count, bool are_markers)
{
    struct functions *functions = &engine->model->functions;
    SCOPED u64 *keys = alloc_zeroed(count * sizeof(*keys));

    functions->adding_for = threads_by_id(&engine->model->threads, trace.thread)->process;
    for (size_t i = 0; i < count; i++) {
        struct script_function function = {.is_marker = are_markers || *names[i] == '['};

        buffer_add_text(&function.name, names[i]);
        keys[i] = functions_add(functions, RUNTIME_probes, &function);
    }
    functions->adding_for = NULL;
    trace.stack = stacks_extend(&engine->stacks, keys, count, trace.stack, WALK_COMPLETE);
    return traces_add(&engine->traces, trace);
}

static u32 add_named_label(struct engine *engine, u32 labels, const char *key, u64 name_key)
{
    const struct function *named =
        name_key ? functions_find(&engine->model->functions, name_key) : NULL;

    return named ? traces_add_label(&engine->traces, labels, (struct label){key, named->name})
                 : labels;
}

u32 engine_labels(struct engine *engine, u64 context_key, u64 phase_key)
{
    return add_named_label(engine, add_named_label(engine, NO_LABELS, "context", context_key),
                           "phase", phase_key);
}
