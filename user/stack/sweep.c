#include "stack/sweep.h"

#include "base/clock.h"
#include "base/log.h"
#include "kernel/sweep.h"
#include "model/idle.h"

#include <malloc.h>

/* Far longer than a BPF program runs, so that none still uses the bank or cache from before. */
#define MIN_SWEEP_INTERVAL (900 * NS_PER_MS)

/* The maps that can hold the key of a function or a stack for longer than one event. */
static const char *const key_holders[] = {"threads",       "wall_threads", "probe_threads",
                                          "shadow_chunks", "call_paths",   "contexts"};

void sweep_prepare(struct engine *engine)
{
    struct model *model = engine->model;
    struct table *pointed_into[] = {&model->processes.by_image, &model->threads.by_key,
                                    &model->threads.ids,        &model->functions.by_content,
                                    &engine->traces.all,        &engine->traces.label_lists,
                                    &engine->stacks.all,        &engine->stacks.frames};

    for (size_t i = 0; i < COUNT_OF(pointed_into); i++)
        pointed_into[i]->frees_singly = true;
    engine->sweep_time = now_ns();
}

static void mark(bool *marks, u32 id)
{
    if (id != TABLE_NONE)
        marks[id] = true;
}

void sweep_keep_trace(struct sweep *sweep, u32 trace)
{
    mark(sweep->kept_traces, trace);
}

void sweep_keep_key(void *sweep, u64 key)
{
    struct engine *engine = ((struct sweep *)sweep)->engine;

    engine_find_trace(engine, key_without_bank(key));
    functions_use_key(&engine->model->functions, key_without_bank(key));
}

static bool *new_marks(const struct table *table)
{
    return alloc_zeroed(table_count(table) * sizeof(bool));
}

static void remove_unmarked(struct table *table, bool *marks)
{
    for (EACH_ID(id, table))
        if (!marks[id])
            table_remove(table, id);
    free(marks);
}

static bool keep_keyed_trace(void *sweep, const void *key, void *value)
{
    struct keyed_trace *keyed = value;
    bool stays = stays_while_idle(&keyed->idle_sweeps);

    (void)key;
    sweep_keep_trace(sweep, stays ? keyed->id : TABLE_NONE);
    return stays;
}

static void sweep_traces(struct engine *engine, struct sweep *sweep)
{
    struct threads *threads = &engine->model->threads;
    struct traces *traces = &engine->traces;
    bool *stacks = new_marks(&engine->stacks.all), *labels = new_marks(&traces->label_lists);

    table_sweep(&traces->by_key, keep_keyed_trace, sweep);
    table_for_each (struct thread, thread, &threads->by_key) {
        /* A trace keeps its thread, so an idle thread must drop its last trace, or neither would
         * ever go. */
        if (thread->idle_sweeps)
            thread->last_tick.trace = TABLE_NONE;
        sweep_keep_trace(sweep, thread->last_tick.trace);
    }
    remove_unmarked(&traces->all, sweep->kept_traces);
    for (EACH_ID(id, &traces->all)) {
        struct trace trace = traces_get(traces, id);

        mark(stacks, trace.stack);
        mark(labels, trace.labels);
        if (trace.thread != TABLE_NONE)
            threads_by_id(threads, trace.thread)->is_in_a_trace = true;
    }
    remove_unmarked(&engine->stacks.all, stacks);
    remove_unmarked(&traces->label_lists, labels);
}

static void sweep_frames_and_functions(struct stacks *stacks, struct model *model)
{
    bool *frames = new_marks(&stacks->frames), *functions = new_marks(&model->functions.by_content);

    for (EACH_ID(id, &stacks->all)) {
        size_t count;
        const u32 *stack = stacks_frames(stacks, id, &count);

        while (count)
            mark(frames, stack[--count]);
    }
    remove_unmarked(&stacks->frames, frames);
    for (EACH_ID(id, &stacks->frames)) {
        const struct stored_frame *frame = table_key(&stacks->frames, id, NULL);

        if (frame->kind == FRAME_SCRIPT)
            mark(functions, ((const struct function *)frame->object)->id);
    }
    functions_sweep_keys(&model->functions, &model->processes, functions);
    remove_unmarked(&model->functions.by_content, functions);
}

/* The record of an exit is lost if the ring buffer is full. */
static void end_missing_processes(struct model *model)
{
    table_for_each (struct process, process, &model->processes.by_image) {
        if (process->has_ended || process_thread_exists((pid_t)process->pid, (pid_t)process->pid))
            process->missing_sweeps = 0;
        else if (!stays_while_idle(&process->missing_sweeps))
            model_on_process(model, &(struct process_record){.event = PROCESS_EXIT,
                                                             .pid = process->pid,
                                                             .image = process->image});
    }
}

static void mark_gone_processes(struct model *model)
{
    struct processes *processes = &model->processes;

    table_for_each (const struct thread, thread, &model->threads.by_key)
        if (thread->key.tid != ENDED_THREADS_TID)
            thread->process->idle_sweeps = 0;
    array_for_each (process, &processes->exited)
        (*process)->idle_sweeps = 0;
    table_for_each (struct process, process, &processes->by_image) {
        if (!process->has_ended || (process->is_named && !process->was_replaced) ||
            process == model->main_process)
            process->idle_sweeps = 0;
        process->is_gone = !stays_while_idle(&process->idle_sweeps);
    }
}

static void sweep(struct engine *engine)
{
    struct model *model = engine->model;

    threads_update(&model->threads);
    end_missing_processes(model);

    struct sweep sweep = {.engine = engine, .kept_traces = new_marks(&engine->traces.all)};

    NOTIFY(&model->subscribers, mark_in_use, &sweep);
    kernel_switch_banks(model->kernel);
    for (size_t i = 0; i < COUNT_OF(key_holders); i++)
        kernel_each_word(model->kernel, key_holders[i], sweep_keep_key, &sweep);
    sweep_traces(engine, &sweep);
    sweep_frames_and_functions(&engine->stacks, model);
    kernel_forget_sent_keys(model->kernel);
    if (!sweep.keeps_all_threads) {
        threads_forget_idle(&model->threads);
        mark_gone_processes(model);
        threads_forget_gone(&model->threads, engine->totals.counts);
    }
    NOTIFY(&model->subscribers, forget_unused);
    processes_forget_gone(&model->processes);
    malloc_trim(0);
}

bool sweep_if_due(struct engine *engine)
{
    const struct model *model = engine->model;

    if (now_ns() < engine->sweep_time + MIN_SWEEP_INTERVAL)
        return false;
    sweep(engine);
    engine->sweep_time = now_ns();
    log_debug("keeping %u stacks, %u functions, %u threads and %u processes",
              table_size(&engine->traces.all), table_size(&model->functions.by_content),
              table_size(&model->threads.by_key), table_size(&model->processes.by_image));
    return true;
}
