#include "run/collector.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/reader.h"
#include "event/calls/calls.h"
#include "stack/guests.h"
#include "stack/late_unwind.h"
#include "kernel/support.h"
#include "kernel/wall.h"
#include "model/attachments.h"

#include <errno.h>
#include <stdio.h>

struct collector *collector_new(struct kernel *kernel, const struct features *features,
                                enum frame_choice choice, double max_overhead)
{
    struct collector *collector = alloc_zeroed(sizeof(*collector));

    collector->kernel = kernel;
    collector->boot = machine_boot();
    collector->kernel_depth = MIN(kernel_max_stack_depth(), MAX_KERNEL_FRAMES);
    collector->main_process = &collector->nobody;
    files_init(&collector->files, kernel);
    processes_init(&collector->processes, &collector->files);
    threads_init(&collector->threads, &collector->processes);
    functions_init(&collector->functions);
    jit_names_init(&collector->jit_names, kernel, &collector->functions);
    stacks_init(&collector->stacks, choice,
                features_have_keyed_values(features) ? VALUE_COUNT : VALUE_FIRST_TALLY,
                &collector->files, &collector->functions);
    counters_init(&collector->counters);
    memory_watch_init(&collector->memory, features, &collector->threads, &collector->stacks);
    overhead_init(&collector->overhead, kernel, max_overhead);
    collector->heap_peaks = TABLE_OF(u64);
    calls_init(collector);
    return collector;
}

void collector_free(struct collector *collector)
{
    if (!collector)
        return;

    statistician_free(collector->statistician);
    table_free(&collector->heap_peaks);
    calls_free(collector);
    overhead_free(&collector->overhead);
    memory_watch_free(&collector->memory);
    counters_free(&collector->counters);
    stacks_free(&collector->stacks);
    jit_names_free(&collector->jit_names);
    functions_free(&collector->functions);
    threads_free(&collector->threads);
    processes_free(&collector->processes);
    files_free(&collector->files);
    free(collector);
}

/* Kept as text, because a process that has ended gives up its runtimes. */
void collector_describe(struct collector *collector)
{
    struct buffer text = {0};

    if (collector->target_name &&
        strcmp(collector->target_name, collector->main_process->name) != 0)
        buffer_printf(&text, "%s%s", collector->target_name,
                      collector->main_process->pid ? ": " : "");
    buffer_add_text(&text, collector->main_process->name);
    for (int runtime = 0; runtime < RUNTIME_COUNT; runtime++) {
        const struct runtime_instance *instance = process_runtime(collector->main_process, runtime);

        if (instance && instance->interpreter->version[0] &&
            strcmp(instance->interpreter->version, collector->main_process->name) != 0)
            buffer_printf(&text, ", %s", instance->interpreter->version);
    }
    snprintf(collector->description, sizeof(collector->description), "%s", buffer_text(&text));
    buffer_free(&text);
}

struct process *collector_add_process(struct collector *collector, pid_t pid, u64 flags,
                                      bool is_named)
{
    u64 image = kernel_track_process(collector->kernel, pid, flags);

    if (!image) {
        log_error("cannot follow process %d; name at most %d processes", pid, MAX_PROCESSES);
        return NULL;
    }

    struct process *process = processes_get(&collector->processes, image, pid);

    if (collector->main_process == &collector->nobody)
        collector->main_process = process;
    process->is_named = is_named;
    target_cpu_add(&collector->overhead.cpu, pid);
    processes_find_container(&collector->processes, process);
    process_name(pid, process->name);
    if (flags & PROCESS_AWAITS_EXEC)
        return process;

    /* One that exits or executes meanwhile is no failure: the event loop hears of it. */
    int error = processes_scan(&collector->processes, process, process_live_thread(pid));

    if (error != -EACCES && error != -EPERM) {
        memory_watch_add(&collector->memory, process);
        jit_names_watch(&collector->jit_names, process);
        if (collector->statistician)
            statistician_watch(collector->statistician, process);
        return process;
    }
    log_error(
        "no privilege to read process %d, which takes root or CAP_SYS_PTRACE; run it with sudo",
        pid);
    return NULL;
}

/* Returns false if the record is shorter than its header says. */
static bool decode_walks(struct collector *collector, struct process *process,
                         const struct sample_record *sample, size_t size, struct walks *walks)
{
    struct reader payload = reader_over(sample + 1, size - sizeof(*sample));
    const u64 *kernel = reader_take(&payload, sample->kernel_count * sizeof(u64));
    const void *native = reader_take(&payload, sample->native_count * sizeof(struct frame));
    const void *script = reader_take(&payload, sample->script_count * sizeof(struct frame));

    if (payload.failed)
        return false;
    *walks = (struct walks){
        .kernel = kernel,
        .kernel_count = sample->kernel_count,
        .is_kernel_cut = sample->kernel_count && sample->kernel_count >= collector->kernel_depth,
        .native = {collector->native_frames, sample->native_count, sample->native_status},
        .script = {(struct frame *)script, sample->script_count, sample->script_status},
    };
    memcpy(collector->native_frames, native, sample->native_count * sizeof(struct frame));
    if (sample->native_status == WALK_DEFERRED) {
        const struct stack_copy *copy = reader_take(&payload, sizeof(*copy));

        if (!copy || !reader_take(&payload, copy->size))
            return false;
        late_unwind(&collector->processes, process, sample, copy, &walks->native);
    }
    files_mark_used(&collector->files, &walks->native);
    collector->functions.adding_for = process;
    walks->compiled_count = jit_names_apply(&collector->jit_names, process, sample, &walks->native);
    collector->functions.adding_for = NULL;
    if (sample->flags & SAMPLE_HAS_GUEST)
        walks->compiled_count = 0;
    if (sample->unattached_runtimes) {
        if (process->scan_time < sample->time)
            processes_scan(&collector->processes, process, (pid_t)sample->thread.tid);
        if (files_mark_evaluators(&collector->files, &walks->native) & sample->unattached_runtimes)
            walks->script.status = WALK_NOT_ATTACHED;
    } else if (attachments_miss_a_copy(&collector->processes, process, &walks->native)) {
        walks->script = (struct walk){.status = WALK_OTHER_COPY};
    }
    return true;
}

static void note_heap(struct collector *collector, u32 context, u64 bytes)
{
    u64 *peak = table_put(&collector->heap_peaks, &context, sizeof(context), NULL);

    *peak = MAX(*peak, bytes);
}

static void on_keyed_stack(struct collector *collector, const struct thread *thread,
                           const struct sample_record *sample, size_t size)
{
    struct stacks *stacks = &collector->stacks;
    struct walks walks;

    if (!sample->key || !decode_walks(collector, thread->process, sample, size, &walks))
        return;
    if ((sample->flags & SAMPLE_CALL) && !sample->native_count)
        return;
    if (sample->flags & SAMPLE_CALL)
        walks.native.frames[0].flags |= FRAME_CALLED;

    bool is_new;
    struct keyed_stack *keyed = table_put(&stacks->by_key, &sample->key, sizeof(u64), &is_new);

    *keyed = (struct keyed_stack){
        .id = stacks_intern(
            stacks, stacks_place(stacks, thread->id, sample->context, sample->phase), &walks)};
    collector->totals.incomplete_keyed_stacks +=
        is_new && stacks_status(stacks, &walks) != WALK_COMPLETE;
    collector->totals.timed_out_keyed_stacks +=
        is_new && stacks_status(stacks, &walks) == WALK_TIMED_OUT;
}

/* Counts a tick for the stack that the thread was last seen in. */
static void count_tick(struct collector *collector, const struct thread *thread, u64 time,
                       u64 heap_bytes)
{
    stacks_values(&collector->stacks, thread->last_stack)[VALUE_SAMPLES]++;
    collector->totals.by_status[thread->last_status]++;
    collector->totals.samples++;
    if (collector->statistician)
        statistician_on_tick(collector->statistician, thread, time, heap_bytes);
}

static void count_unwalked_ticks(struct collector *collector, struct thread *thread, u64 time)
{
    for (; thread->unwalked_ticks && thread->last_stack != TABLE_NONE; thread->unwalked_ticks--) {
        count_tick(collector, thread, time, 0);
        collector->totals.unwalked++;
    }
}

/* A costly stack causes the unwalked ticks that follow it. Giving them to that stack would favour
 * costly ones, so they go to the next. */
static void on_tick(struct collector *collector, struct thread *thread,
                    const struct sample_record *sample, size_t size)
{
    struct stack_place place =
        stacks_place(&collector->stacks, thread->id, sample->context, sample->phase);
    struct walks walks;

    if (sample->flags & SAMPLE_WAKING) {
        u32 stack = stacks_marker(&collector->stacks, place, MARKER_WAKING);

        stacks_values(&collector->stacks, stack)[VALUE_SAMPLES]++;
        collector->totals.by_status[WALK_COMPLETE]++;
        collector->totals.samples++;
        return;
    }
    if (sample->flags & SAMPLE_UNWALKED) {
        thread->unwalked_ticks++;
        return;
    }
    if (!decode_walks(collector, thread->process, sample, size, &walks))
        return;
    thread->last_stack = stacks_intern(&collector->stacks, place, &walks);
    thread->last_status = stacks_status(&collector->stacks, &walks);
    thread->last_place = sample->place;
    thread->last_context = sample->context;
    thread->last_phase = sample->phase;
    if (sample->heap_bytes)
        note_heap(collector, place.context, sample->heap_bytes - 1);
    collector->totals.deep_kernel_stacks += walks.is_kernel_cut;
    count_unwalked_ticks(collector, thread, sample->time);
    count_tick(collector, thread, sample->time, sample->heap_bytes);
}

static void on_sample(struct collector *collector, const struct sample_record *sample, size_t size)
{
    struct thread *thread = threads_on_sample(&collector->threads, sample);

    struct sample_record *disowned = guests_disown(&collector->functions, sample, size);

    if (sample->flags & SAMPLE_KEYED)
        on_keyed_stack(collector, thread, disowned ?: sample, size);
    else
        on_tick(collector, thread, disowned ?: sample, size);
    free(disowned);
}

static void act_on_news(struct collector *collector, struct process *process,
                        const struct function_record *record, struct function_news news)
{
    struct runtime_instance *instance = process_runtime(process, record->runtime);

    if (news.is_marker && instance && instance->has_stand_ins) {
        instance->is_partial = true;
        news.loading_runtimes |= 1U << record->runtime;
    }
    if (news.allocator && collector->memory.features.allocators)
        attachments_add_allocator(&collector->processes, process, record->runtime, news.allocator);
    for (int runtime = 0; runtime < RUNTIME_COUNT; runtime++)
        if (news.loading_runtimes >> runtime & 1)
            attachments_complete(&collector->processes, process, runtime);
}

static void on_function(struct collector *collector, const struct function_record *record,
                        size_t size)
{
    struct process *process =
        processes_get(&collector->processes, record->thread.image, record->thread.pid);
    struct memory memory = {(pid_t)record->thread.tid, record + 1,
                            .pieces_size = size - sizeof(*record)};

    if (record->is_partial && !process_thread_exists((pid_t)record->thread.pid, memory.tid))
        memory.tid = process_live_thread((pid_t)record->thread.pid);
    /* The record of the fork, which passes the runtime on, may have been lost. */
    if (!process_runtime(process, record->runtime))
        processes_scan(&collector->processes, process, (pid_t)record->thread.tid);
    if (record->key)
        act_on_news(collector, process, record,
                    functions_on_record(&collector->functions, process, record, &memory));
    else if (!collector->memory.has_periods) /* they are for the summary of a whole recording */
        counters_on_report(&collector->counters, process, record, &memory);
    if (!record->key && collector->statistician)
        statistician_on_report(collector->statistician, process, record, &memory);
}

void collector_on_process(struct collector *collector, const struct process_record *record)
{
    struct process *process = processes_on_event(&collector->processes, record);
    const struct process *previous =
        table_get(&collector->processes.by_image, &record->previous_image, sizeof(u64));

    if (collector->main_process == &collector->nobody ||
        (record->event == PROCESS_EXEC && record->previous_image == collector->main_process->image))
        collector->main_process = process;
    target_cpu_on_event(&collector->overhead.cpu, record, previous ? (pid_t)previous->pid : 0);
    memory_watch_on_event(&collector->memory, record);
    if (collector->statistician && (record->event == PROCESS_EXEC || record->event == PROCESS_JOIN))
        statistician_watch(collector->statistician, process);
    collector->has_unseen_threads |= record->event == PROCESS_JOIN;
    if (process == collector->main_process)
        collector_describe(collector);
}

static void on_record(void *collector, const void *record, size_t size)
{
    switch (*(const u8 *)record) {
    case RECORD_SAMPLE:
        on_sample(collector, record, size);
        break;
    case RECORD_FUNCTION:
        on_function(collector, record, size);
        break;
    case RECORD_PROCESS:
        collector_on_process(collector, record);
        break;
    case RECORD_CONTEXT:
        statistician_on_close(((struct collector *)collector)->statistician, record);
        break;
    case RECORD_MAPPING:
        vmem_on_call(&((struct collector *)collector)->memory.vmem, record, size);
        break;
    default:
        break;
    }
}

static void drain(void *collector)
{
    kernel_drain(((struct collector *)collector)->kernel, on_record, collector);
}

void collector_find_threads(struct collector *collector)
{
    collector->has_unseen_threads = false;
    if (collector->memory.features.wall)
        kernel_find_threads(collector->kernel, drain, collector);
}

void collector_walk_deferred_waits(struct collector *collector)
{
    if (kernel_waits_are_deferred(collector->kernel) &&
        !collector->overhead.of[COST_WALL].stopped_at)
        collector_find_threads(collector);
}

u64 collector_drain(struct collector *collector)
{
    collector->is_behind = !kernel_drain(collector->kernel, on_record, collector);
    if (collector->has_unseen_threads)
        collector_find_threads(collector);
    processes_sweep(&collector->processes);
    threads_sweep(&collector->threads);
    jit_names_sweep(&collector->jit_names);

    u64 names_due = threads_name_young(&collector->threads);
    u64 memory_due = memory_watch_poll(&collector->memory);

    return MIN(names_due, memory_due);
}

static void update_totals(struct collector *collector)
{
    for (EACH_ID(id, &collector->threads.by_key))
        count_unwalked_ticks(collector, table_value(&collector->threads.by_key, id), now_ns());
    threads_update(&collector->threads);
    collector->totals.kernel = kernel_counters(collector->kernel);
    for (int source = 0; source < COST_SOURCE_COUNT; source++)
        collector->totals.skipped_runs[source] = kernel_skipped_runs(collector->kernel, source);
}

/* Until the end, a tick that the kernel has counted may be on its way, and is not lost. */
void collector_update(struct collector *collector)
{
    struct totals *totals = &collector->totals;

    update_totals(collector);
    totals->lost = totals->kernel.lost_ticks + totals->kernel.untracked_ticks;
    totals->ticks = totals->samples + totals->lost;
}

void collector_finish(struct collector *collector)
{
    struct totals *totals = &collector->totals;

    kernel_drain(collector->kernel, on_record, collector);
    memory_watch_finish(&collector->memory);
    update_totals(collector);
    counters_finish(&collector->counters, collector->kernel);
    for (u32 id = 0; id < table_count(&collector->threads.by_key); id++) {
        const struct thread *thread = table_value(&collector->threads.by_key, id);

        for (int i = 0; i < THREAD_COUNT_COUNT; i++)
            totals->counts[i] += thread->counts[i];
    }
    totals->ticks = totals->kernel.untracked_ticks + totals->counts[THREAD_TICKS];
    totals->lost = totals->ticks - MIN(totals->samples, totals->ticks);
}
