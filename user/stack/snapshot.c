#include "stack/snapshot.h"

#include "base/clock.h"
#include "kernel/wall.h"
#include "model/attachments.h"
#include "stack/guests.h"
#include "stack/process_world.h"
#include "stack/samples.h"

#include <unistd.h>

#define PATIENCE_NS NS_PER_SECOND
#define PAUSE_US 2000

/* A thread that is only passing through the CPU is not worth the start of the ticks. */
#define ROUNDS_BEFORE_TICKS 2

struct wanted {
    struct thread_snapshot found;
    struct sample_record *record; /* from a walk that is still to be confirmed, or a tick */
    size_t size;
    u64 switches;
    u32 listed_in; /* the last round */
    bool is_done;
};

struct taker {
    struct engine *engine;
    struct table wanted; /* by the thread's key */
    struct process_world world;
    struct host_walker *walker;
    u32 round;
};

static bool holds_lock(const struct process *process, const struct stopped_thread *thread)
{
    for (int runtime = 0; runtime < RUNTIME_COUNT; runtime++) {
        const struct runtime_instance *instance = process_runtime(process, runtime);

        if (instance && runtimes[runtime]->holds_lock &&
            runtimes[runtime]->holds_lock(instance, &(struct memory){.tid = (pid_t)thread->key.tid},
                                          thread->thread_pointer))
            return true;
    }
    return false;
}

static void keep(struct wanted *wanted, const struct sample_record *record, size_t size)
{
    free(wanted->record);
    wanted->record = record ? alloc_copy(record, size) : NULL;
    wanted->size = size;
}

static void take_record(void *context, const void *record, size_t size)
{
    struct taker *taker = context;
    const struct sample_record *sample = record;

    if (sample->type != RECORD_SAMPLE) {
        engine_take_record(taker->engine, record, size);
        return;
    }

    struct wanted *wanted = table_get(&taker->wanted, &sample->thread, sizeof(sample->thread));

    if (!wanted || wanted->is_done || (sample->flags & (SAMPLE_WAKING | SAMPLE_UNWALKED)))
        return;
    keep(wanted, sample, size);
    wanted->found.state = LISTED_RUNNING;
    wanted->is_done = true;
}

/* A walk counts only once a later listing shows that the thread has not run since the earlier. */
static void look_at(struct taker *taker, const struct listed_thread *listed)
{
    struct model *model = taker->engine->model;
    const struct stopped_thread *thread = &listed->thread;
    struct wanted *wanted =
        (taker->round == 1 ? table_put(&taker->wanted, &thread->key, sizeof(thread->key), NULL)
                           : table_get(&taker->wanted, &thread->key, sizeof(thread->key)));
    size_t size;

    if (!wanted || wanted->is_done)
        return;
    wanted->listed_in = taker->round;
    if (taker->round == 1) {
        wanted->found = (struct thread_snapshot){
            threads_get(&model->threads, &thread->key, thread->comm), .trace = TABLE_NONE};
        wanted->found.holds_lock = holds_lock(wanted->found.thread->process, thread);
    }
    wanted->is_done =
        wanted->record && listed->state != LISTED_RUNNING && listed->switches == wanted->switches;
    if (wanted->is_done)
        return;
    keep(wanted, NULL, 0);
    wanted->found.state = listed->state;
    wanted->switches = listed->switches;
    if (listed->state == LISTED_RUNNING)
        return;
    if (taker->world.process != wanted->found.thread->process)
        page_cache_forget(taker->world.memory.cache);
    taker->world.process = wanted->found.thread->process;
    taker->world.memory.tid = (pid_t)thread->key.tid;

    const struct sample_record *record = host_walk(taker->walker, thread, &size);

    keep(wanted, record, size);
}

/* Returns how many threads are still without a stack, and of those how many are on a CPU. */
static size_t list_again(struct taker *taker, size_t *running)
{
    SCOPED struct buffer listing = kernel_list_threads(taker->engine->model->kernel);
    size_t open = 0;

    taker->round++;
    taker->world.process = NULL;
    for (size_t i = 0; i < listing.size / sizeof(struct listed_thread); i++)
        look_at(taker, (const struct listed_thread *)listing.data + i);
    *running = 0;
    table_for_each (const struct wanted, wanted, &taker->wanted) {
        bool is_open = !wanted->is_done && wanted->listed_in == taker->round;

        open += is_open;
        *running += is_open && !wanted->record;
    }
    return open;
}

static void on_sample(void *self, const struct sample *sample)
{
    *(u32 *)self = sample->trace;
}

static void make_trace(struct engine *engine, struct wanted *wanted, const u32 *last_trace,
                       bool falls_back)
{
    SCOPED struct sample_record *without_guest =
        guests_drop_idle(&engine->model->functions, wanted->record, wanted->size);
    const struct sample_record *record = without_guest ?: wanted->record;
    struct thread *thread = threads_on_sample(&engine->model->threads, record);
    enum frame_choice choice = engine->stacks.choice;

    samples_take_stack(engine, thread, record, wanted->size);
    if (falls_back && traces_get(&engine->traces, *last_trace).stack ==
                          stacks_marker(&engine->stacks, MARKER_NO_SCRIPT)) {
        engine->stacks.choice = FRAMES_MIXED;
        samples_take_stack(engine, thread, record, wanted->size);
        engine->stacks.choice = choice;
    }
    wanted->found.trace = *last_trace;
    wanted->found.awaits_lock = (record->flags & SAMPLE_AWAITS_GIL) && !wanted->found.holds_lock;
}

static bool catch_all(struct taker *taker)
{
    struct kernel *kernel = taker->engine->model->kernel;
    u64 deadline = now_ns() + PATIENCE_NS;
    bool has_ticks = false;

    for (size_t running;
         list_again(taker, &running) && (taker->round == 1 || now_ns() < deadline);) {
        if (running && !has_ticks && taker->round >= ROUNDS_BEFORE_TICKS) {
            if (kernel_open_clocks(kernel) || kernel_start_ticks(kernel))
                return false;
            has_ticks = true;
            deadline = now_ns() + PATIENCE_NS;
        }
        if (running && has_ticks)
            usleep(PAUSE_US);
        kernel_drain(kernel, take_record, taker);
    }
    kernel_stop(kernel);
    return true;
}

bool snapshot_take(struct snapshot *snapshot, struct engine *engine, bool falls_back)
{
    static const struct subscriber_ops subscription = {.on_sample = on_sample};
    struct taker taker = {engine, .wanted = TABLE_OF(struct wanted)};
    u32 last_trace = 0;

    process_world_init(&taker.world, &engine->model->files, engine_take_record, engine);
    taker.world.memory = memory_cached(&(struct memory){0});
    taker.walker = host_walker_new(&taker.world.world);

    bool is_taken = catch_all(&taker);

    subscribe(&engine->model->subscribers, &subscription, &last_trace);
    table_for_each (struct wanted, wanted, &taker.wanted) {
        if (wanted->is_done)
            make_trace(engine, wanted, &last_trace, falls_back);
        if (wanted->is_done || wanted->listed_in == taker.round)
            array_push(&snapshot->threads, wanted->found);
        free(wanted->record);
    }
    engine->model->subscribers.all.count--;
    host_walker_free(taker.walker);
    page_cache_free(taker.world.memory.cache);
    table_free(&taker.wanted);
    return is_taken;
}
