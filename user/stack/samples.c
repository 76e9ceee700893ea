#include "stack/samples.h"

#include "base/clock.h"
#include "base/reader.h"
#include "model/attachments.h"
#include "stack/guesses.h"
#include "stack/guests.h"
#include "stack/late_unwind.h"
#include "stack/tiers.h"
#include "stack/waiting.h"

/* The parts that follow a record's header. */
struct payload {
    const u64 *kernel;
    const struct frame *native;
    const struct frame *script;
    const struct stack_copy *copy; /* null unless the native walk was deferred */
};

/* Returns false if the record is shorter than its header says. */
static bool decode(const struct sample_record *record, size_t size, struct payload *parts)
{
    struct reader rest = reader_over(record + 1, size - sizeof(*record));

    parts->kernel = reader_take(&rest, record->kernel_count * sizeof(u64));
    parts->native = reader_take(&rest, record->native_count * sizeof(struct frame));
    parts->script = reader_take(&rest, record->script_count * sizeof(struct frame));
    parts->copy =
        record->native_status == WALK_DEFERRED ? reader_take(&rest, sizeof(*parts->copy)) : NULL;
    if (parts->copy)
        reader_take(&rest, parts->copy->size);
    return !rest.failed;
}

/* Names generated code, and marks a script stack that is missing although an interpreter runs. */
static void explain_walks(struct engine *engine, struct process *process,
                          const struct sample_record *record, struct walks *walks)
{
    struct model *model = engine->model;

    guesses_check(&model->files, &walks->native);
    files_mark_used(&model->files, &walks->native);
    model->functions.adding_for = process;
    walks->compiled_count = jit_names_apply(&engine->jit_names, process, record, &walks->native);
    model->functions.adding_for = NULL;
    if (record->flags & (SAMPLE_HAS_GUEST | SAMPLE_CALLS_GUESTS))
        walks->compiled_count = 0;
    if (record->unattached_runtimes) {
        if (process->scan_time < record->time)
            processes_start_scan(&model->processes, process, (pid_t)record->thread.tid);
        if (files_find_running(&model->files, &walks->native) & record->unattached_runtimes)
            walks->script.status = WALK_NOT_ATTACHED;
    } else if (attachments_miss_a_copy(&model->processes, process, &walks->native)) {
        walks->script = (struct walk){.status = WALK_OTHER_COPY};
    }
    if (record->flags & SAMPLE_CALL)
        walks->native.frames[0].flags |= FRAME_CALLED;
}

static u32 labels_of(struct engine *engine, const struct sample_record *record,
                     const struct walk *native, const struct sample *sample)
{
    struct traces *traces = &engine->traces;
    u32 labels = engine_labels(engine, record->context, record->phase);
    u8 phase = record->phase ? 0 : files_find_phase(&engine->model->files, native);

    if (sample->has_unknown_context)
        labels = traces_add_label(traces, labels, (struct label){"context", "[unknown]"});
    labels = traces_add_label(traces, labels, (struct label){"tier", tier_name(sample->tier.tier)});
    if (phase)
        labels = traces_add_label(
            traces, labels,
            (struct label){"phase", phase == FRAME_COMPILER ? "compilation" : "gc"});
    /* A keyed stack stands for all later ones that are like it, whichever task they are of. */
    if (!record->task || (record->flags & SAMPLE_KEYED))
        return labels;

    const struct function *own = functions_find(&engine->model->functions, record->labels);

    for (const char *at = own ? own->lines : NULL;
         at && at < (const char *)own->lines + own->lines_size;) {
        struct label label = {at, strchr(at, '\0') + 1};

        labels = traces_add_label(traces, labels, label);
        at = strchr(label.value, '\0') + 1;
    }

    const char *name = own ? own->name : "";
    SCOPED char *numbered = alloc_printf("%s%llu", name, record->task & ~TASK_FOLLOWS_NAME);

    return traces_add_task(traces, labels,
                           *name && !(record->task & TASK_FOLLOWS_NAME) ? name : numbered);
}

static void publish(struct engine *engine, const struct sample *sample)
{
    engine->totals.by_status[sample->status] += sample->ticks;
    engine->totals.samples += sample->ticks;
    NOTIFY(&engine->model->subscribers, on_sample, sample);
}

static void keep_under_key(struct engine *engine, const struct sample *sample)
{
    bool is_new;
    struct keyed_trace *keyed =
        table_put(&engine->traces.by_key, &sample->key, sizeof(sample->key), &is_new);

    *keyed = (struct keyed_trace){.id = sample->trace};
    engine->totals.incomplete_keyed_stacks += is_new && sample->status != WALK_COMPLETE;
    engine->totals.timed_out_keyed_stacks += is_new && sample->status == WALK_TIMED_OUT;
}

/* A costly stack causes the unwalked ticks that follow it. Giving them to that stack would favour
 * costly ones, so they go to the next. */
static void add_unwalked_ticks(struct engine *engine, struct thread *thread, struct sample *sample)
{
    sample->ticks += thread->unwalked_ticks;
    engine->totals.unwalked += thread->unwalked_ticks;
    thread->unwalked_ticks = 0;
}

void samples_repeat_last_tick(struct engine *engine, struct thread *thread)
{
    struct sample sample = thread->last_tick;

    if (!thread->unwalked_ticks || sample.trace == TABLE_NONE)
        return;
    sample.time = now_ns();
    sample.ticks = sample.heap_bytes = 0;
    add_unwalked_ticks(engine, thread, &sample);
    publish(engine, &sample);
}

void samples_take_stack(struct engine *engine, struct thread *thread,
                        const struct sample_record *record, size_t size)
{
    struct frame native[MAX_NATIVE_FRAMES];
    struct payload parts;

    if (!decode(record, size, &parts))
        return;

    struct walks walks = {
        .kernel = parts.kernel,
        .kernel_count = record->kernel_count,
        .is_kernel_cut = record->kernel_count && record->kernel_count >= engine->kernel_depth,
        .native = {native, record->native_count, record->native_status},
        .script = {(struct frame *)parts.script, record->script_count, record->script_status},
    };

    memcpy(native, parts.native, record->native_count * sizeof(*native));
    if (parts.copy)
        late_unwind(&engine->model->files, thread->process, record, parts.copy, &walks.native,
                    engine_take_record, engine);
    explain_walks(engine, thread->process, record, &walks);

    u32 stack = stacks_intern(&engine->stacks, &walks);
    struct sample sample = {.time = record->time,
                            .thread = thread,
                            .has_unknown_context = walks.calls_guests && !record->context,
                            .status = stacks_status(&engine->stacks, &walks),
                            .context = record->place,
                            .context_key = record->context,
                            .heap_bytes = record->heap_bytes};

    if (!(record->flags & SAMPLE_KEYED))
        sample.tier = tiers_read(&engine->stacks, &walks, record);
    sample.trace = traces_add(
        &engine->traces,
        (struct trace){thread->id, labels_of(engine, record, &walks.native, &sample), stack});
    if (record->flags & SAMPLE_KEYED) {
        sample.key = record->key;
        keep_under_key(engine, &sample);
    } else {
        sample.ticks = 1;
        thread->last_tick = sample;
        engine->totals.deep_kernel_stacks += walks.is_kernel_cut;
        add_unwalked_ticks(engine, thread, &sample);
    }
    publish(engine, &sample);
}

/* An event may send a record only to tell of a thread, and a call without its function is of no
 * use. */
static bool has_stack(const struct sample_record *record)
{
    return !(record->flags & SAMPLE_KEYED) ||
           (record->key && (record->native_count || !(record->flags & SAMPLE_CALL)));
}

static bool waits_for_files(struct engine *engine, struct thread *thread,
                            const struct sample_record *record, size_t size)
{
    struct payload parts;

    if (record->native_status != WALK_DEFERRED || !decode(record, size, &parts) || !parts.copy)
        return false;
    waiting_keep(engine, thread, record, size, parts.native[record->native_count - 1].object,
                 registers_code_address(&parts.copy->registers));
    jit_names_watch(&engine->jit_names, thread->process);
    return true;
}

void samples_take(struct engine *engine, const struct sample_record *record, size_t size)
{
    struct thread *thread = threads_on_sample(&engine->model->threads, record);

    if (record->flags & SAMPLE_WAKING) {
        publish(engine,
                &(struct sample){.time = record->time,
                                 .ticks = 1,
                                 .thread = thread,
                                 .trace = engine_marker_trace(engine, thread, MARKER_WAKING),
                                 .status = WALK_COMPLETE,
                                 .is_waking = true});
    } else if (record->flags & SAMPLE_UNWALKED) {
        thread->unwalked_ticks++;
    } else if (has_stack(record)) {
        SCOPED struct sample_record *without_guest =
            guests_drop_idle(&engine->model->functions, record, size);

        if (!waits_for_files(engine, thread, without_guest ?: record, size))
            samples_take_stack(engine, thread, without_guest ?: record, size);
    }
}
