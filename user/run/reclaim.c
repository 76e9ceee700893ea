/* A mark and sweep. Stacks are kept by keys, mappings, threads and contexts; they keep their
 * frames, functions and threads; and threads keep their processes.
 *
 * A key is kept while BPF may still use it without sending what it stands for. So each sweep makes
 * BPF forget what it has sent, and looks for keys in the maps that hold some. */
#include "run/reclaim.h"

#include "base/clock.h"
#include "base/log.h"
#include "event/calls/calls.h"
#include "model/idle.h"
#include "statistics/sweep.h"
#include "kernel/sweep.h"

#include <malloc.h>

/* Far longer than a BPF program runs, so that none still uses the bank or cache from before. */
#define MIN_SWEEP_INTERVAL (900 * NS_PER_MS)

void sweep_prepare(struct collector *collector)
{
    struct table *pointed_into[] = {
        &collector->processes.by_image,  &collector->threads.by_key,
        &collector->threads.ids,         &collector->stacks.counts,
        &collector->stacks.frames,       &collector->functions.by_content,
        &collector->memory.vmem.by_image};

    for (size_t i = 0; i < COUNT_OF(pointed_into); i++)
        pointed_into[i]->frees_singly = true;
    collector->memory.has_periods = true;
    collector->sweep_time = now_ns();
}

static void use_key(void *context, u64 word)
{
    struct collector *collector = context;
    u64 key = key_without_bank(word);
    struct keyed_stack *stack = table_get(&collector->stacks.by_key, &key, sizeof(key));

    if (stack)
        stack->idle_sweeps = 0;
    functions_use_key(&collector->functions, key);
}

static void mark(void *marks, u32 id)
{
    if (id != TABLE_NONE)
        ((bool *)marks)[id] = true;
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

static bool keep_keyed_stack(void *marks, const void *key, void *value)
{
    struct keyed_stack *stack = value;
    bool stays = stays_while_idle(&stack->idle_sweeps);

    (void)key;
    mark(marks, stays ? stack->id : TABLE_NONE);
    return stays;
}

static void sweep_stacks(struct collector *collector)
{
    bool *marks = new_marks(&collector->stacks.counts);

    table_sweep(&collector->stacks.by_key, keep_keyed_stack, marks);
    vmem_sweep_accounts(&collector->memory.vmem, marks);
    for (EACH_ID(id, &collector->threads.by_key)) {
        struct thread *thread = table_value(&collector->threads.by_key, id);

        /* A stack keeps its thread, so this one must not be kept for ever. */
        if (thread->idle_sweeps)
            thread->last_stack = TABLE_NONE;
        mark(marks, thread->last_stack);
    }
    if (collector->statistician)
        statistics_each_last_stack(collector->statistician, mark, marks);
    remove_unmarked(&collector->stacks.counts, marks);
}

static void sweep_frames_and_functions(struct collector *collector)
{
    struct stacks *stacks = &collector->stacks;
    bool *frames = new_marks(&stacks->frames),
         *functions = new_marks(&collector->functions.by_content);

    for (EACH_ID(id, &stacks->counts)) {
        size_t count;
        const struct stored_stack *stack = stacks_get(stacks, id, &count);

        while (count)
            mark(frames, stack->frames[--count]);
        mark(functions, stack->place.context - 1);
        mark(functions, stack->place.phase - 1);
        if (stack->place.thread != TABLE_NONE)
            threads_by_id(&collector->threads, stack->place.thread)->is_in_a_stack = true;
    }
    remove_unmarked(&stacks->frames, frames);
    for (EACH_ID(id, &stacks->frames)) {
        const struct stored_frame *frame = table_key(&stacks->frames, id, NULL);

        if (frame->kind == FRAME_SCRIPT)
            mark(functions, ((const struct function *)frame->object)->id);
    }
    functions_sweep_keys(&collector->functions, &collector->processes, functions);
    remove_unmarked(&collector->functions.by_content, functions);
}

/* The record of an exit is lost if the ring buffer is full. */
static void end_missing_processes(struct collector *collector)
{
    for (EACH_ID(id, &collector->processes.by_image)) {
        struct process *process = table_value(&collector->processes.by_image, id);

        if (process->has_ended || process_thread_exists((pid_t)process->pid, (pid_t)process->pid))
            process->missing_sweeps = 0;
        else if (!stays_while_idle(&process->missing_sweeps))
            collector_on_process(collector, &(struct process_record){.event = PROCESS_EXIT,
                                                                     .pid = process->pid,
                                                                     .image = process->image});
    }
}

static void mark_gone_processes(struct collector *collector)
{
    struct processes *processes = &collector->processes;

    for (EACH_ID(id, &collector->threads.by_key)) {
        const struct thread *thread = table_value(&collector->threads.by_key, id);

        if (thread->key.tid != ENDED_THREADS_TID)
            thread->process->idle_sweeps = 0;
    }
    array_for_each (process, &processes->exited)
        (*process)->idle_sweeps = 0;
    for (EACH_ID(id, &processes->by_image)) {
        struct process *process = table_value(&processes->by_image, id);

        if (!process->has_ended || (process->is_named && !process->was_replaced) ||
            process == collector->main_process || vmem_holds(&collector->memory.vmem, process) ||
            (collector->statistician && statistics_hold(collector->statistician, process)))
            process->idle_sweeps = 0;
        process->is_gone = !stays_while_idle(&process->idle_sweeps);
    }
}

static void sweep_threads_and_processes(struct collector *collector)
{
    struct processes *processes = &collector->processes;

    threads_forget_idle(&collector->threads);
    mark_gone_processes(collector);
    threads_forget_gone(&collector->threads, collector->totals.counts);
    memory_watch_forget_gone(&collector->memory);
    table_sweep(&collector->jit_names.by_image, processes_keep_unless_gone, processes);
    if (collector->statistician)
        statistics_forget_gone(collector->statistician);
    processes_forget_gone(processes);
}

static void sweep(struct collector *collector)
{
    const struct statistician *statistician = collector->statistician;

    threads_update(&collector->threads);
    end_missing_processes(collector);
    jit_names_sweep(&collector->jit_names);
    memory_watch_sweep_tallies(&collector->memory);
    calls_sweep_paths(collector);
    kernel_switch_banks(collector->kernel);
    kernel_each_held_word(collector->kernel, use_key, collector);
    vmem_each_waiting_stack(&collector->memory.vmem, use_key, collector);
    sweep_stacks(collector);
    sweep_frames_and_functions(collector);
    calls_sweep_functions(collector);
    kernel_forget_sent_keys(collector->kernel);
    /* Each has its last report in the statistics first. */
    if (!statistician || statistician->read_time > collector->sweep_time)
        sweep_threads_and_processes(collector);
    malloc_trim(0);
}

bool sweep_end_period(struct collector *collector)
{
    struct stacks *stacks = &collector->stacks;

    for (EACH_ID(id, &stacks->counts))
        memset(stacks_values(stacks, id), 0, stacks->counts.value_size);
    table_free(&collector->heap_peaks);
    tally_book_end_period(&collector->memory.book);
    if (now_ns() < collector->sweep_time + MIN_SWEEP_INTERVAL)
        return false;
    sweep(collector);
    collector->sweep_time = now_ns();
    log_debug("keeping %u stacks, %u functions, %u threads and %u processes",
              table_size(&stacks->counts), table_size(&collector->functions.by_content),
              table_size(&collector->threads.by_key), table_size(&collector->processes.by_image));
    return true;
}
