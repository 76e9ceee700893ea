/* The event wall: elapsed time by thread, state and stack.
 *
 * BPF times each state at the scheduler's tracepoints, and tallies it by the stack at which the
 * thread left the CPU. Time on the CPU is shared out among the thread's ticks. */
#include "event/time_axis.h"
#include "event/wall_summary.h"
#include "kernel/wall.h"
#include "stack/sleepers.h"

_Static_assert(TALLY_COUNTED - TALLY_RUNNING == WALL_STATE_COUNT, "a value for each state");

struct wall {
    struct event event;
    struct table ticks; /* by trace, in this period */
    bool has_unseen_threads;
};

/* A thread's time on the CPU, and the ticks that it is shared out among. */
struct running {
    u64 ns;
    u64 ticks;
};

static void require(struct features *features)
{
    features->wall = true;
}

static void open_wall(void *self)
{
    ((struct wall *)self)->ticks = TABLE_OF(u64);
}

static void forget_ticks(void *self)
{
    table_free(&((struct wall *)self)->ticks);
}

static u64 stopped_at(const struct wall *wall)
{
    return event_model(&wall->event)->overhead.of[COST_WALL].stopped_at;
}

/* Finds threads that BPF has not seen switch yet, and takes the stacks of the sleeping ones. */
static void find_threads(void *self)
{
    struct wall *wall = self;

    wall->has_unseen_threads = false;
    sleepers_walk(&event_model(self)->processes, engine_take_record, wall->event.shared->engine);
}

/* An open wait whose stack was put off to its end must have one before it is counted. */
static void walk_deferred_waits(void *self)
{
    if (kernel_waits_are_deferred(event_model(self)->kernel) && !stopped_at(self))
        find_threads(self);
}

static void start(void *self, u64 time)
{
    kernel_start_wall_clock(event_model(self)->kernel, time);
}

static void on_process(void *self, struct process *process, const struct process_record *record)
{
    (void)process;
    ((struct wall *)self)->has_unseen_threads |= record->event == PROCESS_JOIN;
}

static void on_sample(void *self, const struct sample *sample)
{
    struct wall *wall = self;

    /* A thread that is waking up is still runnable. */
    if (!sample->ticks || sample->is_waking)
        return;
    *(u64 *)table_put(&wall->ticks, &sample->trace, sizeof(u32), NULL) += sample->ticks;
    time_axis_add_tick(self, sample);
}

static void on_record(void *self, enum record_type type, const void *record, size_t size)
{
    (void)size;
    time_axis_take_record(self, SLICE_WAIT, type, record);
}

static u64 poll_wall(void *self)
{
    struct wall *wall = self;

    if (wall->has_unseen_threads)
        find_threads(wall);
    if (!stopped_at(wall))
        kernel_let_waits_defer(event_model(self)->kernel);
    return UINT64_MAX;
}

static bool add_open_interval(void *self, const void *key, const void *value)
{
    struct events *events = ((struct event *)self)->shared;
    const struct wall_thread *thread = value;
    struct tally open = {.thread = thread->key};
    u64 since = MAX(thread->since, events->start_ns),
        end = stopped_at(self) ?: events->period.end_ns;

    (void)key;
    if (!thread->key.image || since >= end)
        return false;
    /* A later period gets it, with its stack. */
    if (thread->is_deferred && !thread->stack && !events->period.is_last)
        return false;
    for (int state = 0; thread->is_deferred && state < WALL_STATE_COUNT; state++)
        open.values[TALLY_RUNNING + state] = thread->deferred_ns[state];
    open.values[TALLY_RUNNING + thread->state % WALL_STATE_COUNT] += end - since;
    tallies_add(&events->tallies, tally_key(&thread->key, thread->stack), &open);
    if (thread->state != WALL_RUNNING && !events->period.is_snapshot)
        time_axis_add_slice(self, &(struct slice_record){.kind = SLICE_WAIT,
                                                         .state = thread->state,
                                                         .thread = thread->key,
                                                         .end = end,
                                                         .ns = end - since,
                                                         .key = thread->stack});
    return false;
}

static u32 in_state(struct event *event, u32 trace, enum wall_state state)
{
    return traces_with_label(&event->shared->engine->traces, trace,
                             (struct label){"state", wall_state_names[state % WALL_STATE_COUNT]});
}

static void find_traces_of_moments(struct event *event)
{
    struct engine *engine = event->shared->engine;

    array_for_each (moment, &event->moments.all) {
        u32 trace = moment->key ? engine_find_trace(engine, moment->key) : moment->what;

        if (trace == TABLE_NONE)
            trace =
                engine_marker_trace(engine, threads_by_id(&engine->model->threads, moment->thread),
                                    MARKER_UNKNOWN_STACK);
        moment->what = *traces_label(&engine->traces, trace, "state")
                           ? trace
                           : in_state(event, trace, moment->state);
    }
}

static void charge(struct event *event, u32 trace, enum wall_state state, u64 ns)
{
    u64 tick_ns = events_tick_ns(event->shared);

    if (!ns)
        return;

    u64 *sums = event_sums(event, in_state(event, trace, state));

    sums[1] += ns;
    sums[0] = (sums[1] + tick_ns / 2) / tick_ns;
}

static void read_wall(void *self)
{
    struct wall *wall = self;
    struct engine *engine = wall->event.shared->engine;
    const struct table *tallies = &wall->event.shared->tallies.by_trace;

    table_free(&wall->event.sums);
    kernel_each_entry(engine->model->kernel, "wall_threads", add_open_interval, wall);
    find_traces_of_moments(self);

    u32 thread_count = table_count(&engine->model->threads.ids);
    SCOPED struct running *threads = alloc_zeroed(thread_count * sizeof(*threads));

    for (EACH_ID(id, tallies)) {
        const u64 *ns = (const u64 *)table_value(tallies, id) + TALLY_RUNNING;
        u32 trace = table_u32_key(tallies, id);

        threads[traces_get(&engine->traces, trace).thread].ns += ns[WALL_RUNNING];
        for (int state = WALL_RUNNABLE; state < WALL_STATE_COUNT; state++)
            charge(self, trace, state, ns[state]);
    }
    for (EACH_ID(id, &wall->ticks))
        threads[traces_get(&engine->traces, table_u32_key(&wall->ticks, id)).thread].ticks +=
            *(const u64 *)table_value(&wall->ticks, id);
    for (EACH_ID(id, &wall->ticks)) {
        u32 trace = table_u32_key(&wall->ticks, id);
        const struct running *thread = &threads[traces_get(&engine->traces, trace).thread];
        double share = (double)*(const u64 *)table_value(&wall->ticks, id) / (double)thread->ticks;

        charge(self, trace, WALL_RUNNING, (u64)((double)thread->ns * share));
    }
    for (u32 id = 0; id < thread_count; id++)
        if (threads[id].ns && !threads[id].ticks)
            charge(self,
                   engine_marker_trace(engine, threads_by_id(&engine->model->threads, id),
                                       MARKER_NOT_SAMPLED),
                   WALL_RUNNING, threads[id].ns);
}

static void add_notes(void *self, struct shared_notes *shared)
{
    const struct events *events = ((struct event *)self)->shared;
    const struct counters *kernel = &events->engine->totals.kernel;
    struct notes *notes = &shared->of_samples;
    u64 sampled_ns = notes_new_part(notes, kernel->wall_sampled_ns, "sampled");

    events_note_stop(events, COST_WALL, notes);
    time_axis_note_losses(self, SLICE_WAIT);
    if (sampled_ns)
        notes_add(notes,
                  "%s of short waits were sampled, because a stack for each would slow the target",
                  units_duration(sampled_ns).text);
    notes_count(notes, kernel->untracked_switches, "wait",
                "not timed because there were too many threads");
}

const struct event_ops wall_event = {
    .name = "wall",
    .size = sizeof(struct wall),
    .types = {{"samples", "count"}, {"wall", "nanoseconds"}},
    .default_type = 1,
    .needs_ticks = true,
    .time_axis = AXIS_OF_WAITS,
    .tracepoints =
        (const char *const[]){"on_wake", "on_switch", "on_first_wake", "on_wall_exec", NULL},
    /* Sleeping is what it measures, so the bound is a share of all the time. */
    .cost = {.source = COST_WALL,
             .samples_stacks = true,
             .least_elapsed_percent = 100,
             .before_stop = walk_deferred_waits},
    .require = require,
    .open = open_wall,
    .subscription = {.on_process = on_process,
                     .on_sample = on_sample,
                     .on_record = on_record,
                     .poll = poll_wall},
    .prepare = find_threads,
    .start = start,
    .before_reading = walk_deferred_waits,
    .read = read_wall,
    .add_notes = add_notes,
    .print_tables = wall_print_tables,
    .start_period = forget_ticks,
    .close = forget_ticks,
};
