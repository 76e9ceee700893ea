#include "collect/collector.h"

#include "base/log.h"
#include "base/reader.h"
#include "collect/late_unwind.h"
#include "collect/naming.h"
#include "collect/threads.h"

#include <errno.h>
#include <stdio.h>

struct collector {
    struct kernel *kernel;
    struct files files;
    struct processes processes;
    struct threads threads;
    struct functions functions;
    struct stacks stacks;
    struct process *main_process;
    char description[256];
    struct totals totals;
    struct frame native_frames[MAX_NATIVE_FRAMES];
};

struct collector *collector_new(struct kernel *kernel, enum frame_choice choice)
{
    struct collector *collector = alloc_zeroed(sizeof(*collector));

    collector->kernel = kernel;
    files_init(&collector->files, kernel);
    processes_init(&collector->processes, &collector->files);
    threads_init(&collector->threads, &collector->processes);
    functions_init(&collector->functions);
    stacks_init(&collector->stacks, choice, &collector->files, &collector->functions);
    return collector;
}

void collector_free(struct collector *collector)
{
    if (!collector)
        return;
    stacks_free(&collector->stacks);
    functions_free(&collector->functions);
    threads_free(&collector->threads);
    processes_free(&collector->processes);
    files_free(&collector->files);
    free(collector);
}

/* Kept as text, because a process that has ended gives up its runtimes. */
static void describe_main_process(struct collector *collector)
{
    struct buffer text = {0};

    buffer_add_text(&text, collector->main_process->name);
    for (int runtime = 0; runtime < RUNTIME_COUNT; runtime++) {
        const struct runtime_instance *instance = process_runtime(collector->main_process, runtime);

        if (instance)
            buffer_printf(&text, ", %s", instance->interpreter->version);
    }
    snprintf(collector->description, sizeof(collector->description), "%s", buffer_text(&text));
    buffer_free(&text);
}

int collector_add_process(struct collector *collector, pid_t pid, u64 flags)
{
    u64 image = kernel_track_process(collector->kernel, pid, flags);

    if (!image) {
        log_error("cannot follow process %d; name at most %d processes", pid, MAX_PROCESSES);
        return -ENOSPC;
    }

    struct process *process = processes_get(&collector->processes, image, pid);

    collector->main_process = collector->main_process ?: process;
    process_name(pid, process->name);
    if (flags & PROCESS_AWAITS_EXEC)
        return 0;

    /* One that exits or executes meanwhile is no failure: the event loop hears of it. */
    int error = processes_scan(&collector->processes, process, process_live_thread(pid));

    describe_main_process(collector);
    if (error != -EACCES && error != -EPERM)
        return 0;
    log_error(
        "no privilege to read process %d, which takes root or CAP_SYS_PTRACE; run it with sudo",
        pid);
    return error;
}

void collector_expect_program(struct collector *collector, const char *path)
{
    files_preload(&collector->files, path);
}

const char *collector_description(const struct collector *collector)
{
    return collector->description;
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
    if (sample->unattached_runtimes) {
        if (process->scan_time < sample->time)
            processes_scan(&collector->processes, process, (pid_t)sample->thread.tid);
        if (files_mark_evaluators(&collector->files, &walks->native) & sample->unattached_runtimes)
            walks->script.status = WALK_NOT_ATTACHED;
    }
    return true;
}

static void on_sample(struct collector *collector, const struct sample_record *sample, size_t size)
{
    struct thread *thread = threads_on_sample(&collector->threads, sample);
    struct walks walks;

    if (sample->flags & SAMPLE_REPEAT) {
        if (thread->last_stack == TABLE_NONE)
            return;
        collector->totals.repeated++;
    } else {
        if (!decode_walks(collector, thread->process, sample, size, &walks))
            return;
        thread->last_stack = stacks_intern(&collector->stacks, thread->id, &walks);
        thread->last_status = stacks_status(&collector->stacks, &walks);
    }
    ++*(u64 *)table_value(&collector->stacks.counts, thread->last_stack);
    collector->totals.by_status[thread->last_status]++;
    collector->totals.samples++;
}

static void on_function(struct collector *collector, const struct function_record *record,
                        size_t size)
{
    struct process *process =
        processes_get(&collector->processes, record->thread.image, record->thread.pid);

    /* The record of the fork, which passes the runtime on, may have been lost. */
    if (!process_runtime(process, record->runtime))
        processes_scan(&collector->processes, process, (pid_t)record->thread.tid);
    functions_on_record(&collector->functions, process, record, size);
}

static void on_process(struct collector *collector, const struct process_record *record)
{
    struct process *process = processes_on_event(&collector->processes, record);

    if (record->event == PROCESS_EXEC && record->previous_image == collector->main_process->image)
        collector->main_process = process;
    if (process == collector->main_process)
        describe_main_process(collector);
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
        on_process(collector, record);
        break;
    default:
        break;
    }
}

void collector_drain(struct collector *collector)
{
    kernel_drain(collector->kernel, on_record, collector);
    processes_sweep(&collector->processes);
    threads_sweep(&collector->threads);
}

u64 collector_sample_count(const struct collector *collector)
{
    return collector->totals.samples;
}

static int by_ticks(const void *left, const void *right)
{
    const struct thread_total *a = left, *b = right;

    return ORDER(b->ticks, a->ticks) ?: ORDER(a->tid, b->tid);
}

void collector_finish(struct collector *collector, struct totals *totals)
{
    kernel_drain(collector->kernel, on_record, collector);
    threads_update(&collector->threads);
    *totals = collector->totals;
    totals->kernel = kernel_counters(collector->kernel);
    totals->ticks = totals->kernel.untracked_ticks;
    for (u32 id = 0; id < table_count(&collector->threads.by_key); id++) {
        const struct thread *thread = table_value(&collector->threads.by_key, id);

        totals->ticks += thread->ticks;
        array_push(&totals->threads,
                   {thread->key.pid, thread->key.tid, thread_name(thread), thread->ticks});
    }
    array_sort(&totals->threads, by_ticks);
    totals->lost = totals->ticks - MIN(totals->samples, totals->ticks);
    totals->unknown_functions = collector->stacks.unknown_functions;
    totals->files_without_room = collector->files.without_room;
    totals->rules_without_room = collector->files.rules.dropped;
}

static u32 add_thread_labels(struct profile *profile, const struct thread *thread)
{
    struct profile_label labels[4] = {
        {.key = profile_add_string(profile, "pid"), .number = thread->key.pid},
        {.key = profile_add_string(profile, "tid"), .number = thread->key.tid},
    };
    const char *texts[][2] = {{"process", thread->process->name}, {"thread", thread_name(thread)}};
    size_t count = 2;

    for (size_t i = 0; i < COUNT_OF(texts); i++)
        if (*texts[i][1])
            labels[count++] =
                (struct profile_label){.key = profile_add_string(profile, texts[i][0]),
                                       .text = profile_add_string(profile, texts[i][1])};
    return profile_add_labels(profile, labels, count);
}

struct profile *collector_cpu_profile(struct collector *collector, u64 period_ns)
{
    const struct table *counts = &collector->stacks.counts, *threads = &collector->threads.by_key;
    struct profile *profile = profile_new();
    struct naming *naming =
        naming_new(&collector->stacks, collector->main_process->program, profile);
    u32 *label_sets = alloc_zeroed(table_count(threads) * sizeof(u32));

    profile_add_sample_type(profile, "samples", "count");
    profile_add_sample_type(profile, "cpu", "nanoseconds");
    profile->default_sample_type = 1;
    profile->period = period_ns;
    profile->title = profile_add_string(profile, collector->description);
    for (u32 id = 0; id < table_count(threads); id++)
        label_sets[id] = add_thread_labels(profile, table_value(threads, id));
    for (u32 id = 0; id < table_count(counts); id++) {
        size_t size;
        const struct stored_stack *stack = table_key(counts, id, &size);
        s64 count = *(const s64 *)table_value(counts, id);
        s64 values[] = {count, count * (s64)period_ns};
        struct profile_sample sample = {.label_set = label_sets[stack->thread], .values = values};

        naming_name_stack(naming, stack->frames, size / sizeof(u32) - 1, &sample);
        profile_add_sample(profile, &sample);
    }
    free(label_sets);
    naming_free(naming);
    return profile;
}
