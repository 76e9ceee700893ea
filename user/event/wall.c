/* The event wall: elapsed time by thread, state and stack.
 *
 * BPF times each state at the scheduler's tracepoints, and tallies it by the stack at which the
 * thread left the CPU. Time on the CPU is shared out among the thread's ticks. */
#include "base/log.h"
#include "event/event.h"
#include "event/rankings.h"
#include "kernel/wall.h"
#include "stack/sleepers.h"

_Static_assert(TALLY_COUNTED - TALLY_RUNNING == WALL_STATE_COUNT, "a value for each state");

static const char *const state_names[WALL_STATE_COUNT] = {"running", "runnable", "blocked", "gil"};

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
    if (sample->ticks && !sample->is_waking)
        *(u64 *)table_put(&wall->ticks, &sample->trace, sizeof(u32), NULL) += sample->ticks;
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
    return false;
}

static void charge(struct event *event, u32 trace, enum wall_state state, u64 ns)
{
    u64 tick_ns = events_tick_ns(event->shared);

    if (!ns)
        return;

    u64 *sums = event_sums(event, traces_with_label(&event->shared->engine->traces, trace,
                                                    (struct label){"state", state_names[state]}));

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
    if (sampled_ns)
        notes_add(notes,
                  "%s of short waits were sampled, because a stack for each would slow the target",
                  units_duration(sampled_ns).text);
    notes_count(notes, kernel->untracked_switches, "wait",
                "not timed because there were too many threads");
}

struct thread_times {
    u64 ns[WALL_STATE_COUNT];
    u64 total;
    s64 tid;
    const char *name;
};

/* Those that did the most, as most threads have the same total. */
static int by_activity(const void *left, const void *right)
{
    const struct thread_times *a = left, *b = right;

    return ORDER(b->total - b->ns[WALL_BLOCKED], a->total - a->ns[WALL_BLOCKED])
               ?: ORDER(a->tid, b->tid);
}

static void print_tables(const void *self)
{
    const struct profile *profile = ((const struct event *)self)->profile;
    SCOPED_TABLE struct table by_tid = TABLE_OF(struct thread_times);
    SCOPED ARRAY(struct thread_times) threads = {0};

    profile_for_each_sample (sample, profile) {
        s64 tid = profile_find_label(profile, sample.label_set, "tid")->number;
        struct thread_times *thread = table_put(&by_tid, &tid, sizeof(tid), NULL);
        u64 ns = sample.values[profile->default_sample_type];

        thread->tid = tid;
        thread->name = profile_label_text(profile, &sample, "thread");
        thread->total += ns;
        for (int state = 0; state < WALL_STATE_COUNT; state++)
            thread->ns[state] +=
                strcmp(profile_label_text(profile, &sample, "state"), state_names[state]) ? 0 : ns;
    }
    for (u32 id = 0; id < table_count(&by_tid); id++)
        array_push(&threads, *(struct thread_times *)table_value(&by_tid, id));
    array_sort(&threads, by_activity);
    rankings_print_shares(profile, "elapsed time of all threads", event_coverage(self).text);
    log_plain("%s", "");
    log_plain("    elapsed  running runnable  blocked      gil      tid  thread");
    for (const struct thread_times *t = threads.items;
         t && t < threads.items + MIN(threads.count, SHOWN_THREADS); t++)
        log_plain("  %9s %7.1f%% %7.1f%% %7.1f%% %7.1f%%  %7ld  %s", units_duration(t->total).text,
                  units_percent(t->ns[WALL_RUNNING], t->total),
                  units_percent(t->ns[WALL_RUNNABLE], t->total),
                  units_percent(t->ns[WALL_BLOCKED], t->total),
                  units_percent(t->ns[WALL_GIL], t->total), t->tid, t->name);
    if (threads.count > SHOWN_THREADS)
        log_plain("  and %zu more threads", threads.count - SHOWN_THREADS);
}

const struct event_ops wall_event = {
    .name = "wall",
    .size = sizeof(struct wall),
    .types = {{"samples", "count"}, {"wall", "nanoseconds"}},
    .default_type = 1,
    .needs_ticks = true,
    .tracepoints =
        (const char *const[]){"on_wake", "on_switch", "on_first_wake", "on_wall_exec", NULL},
    /* Sleeping is what it measures, so the bound is a share of all the time. */
    .cost = {.source = COST_WALL,
             .samples_stacks = true,
             .least_elapsed_percent = 100,
             .before_stop = walk_deferred_waits},
    .require = require,
    .open = open_wall,
    .subscription = {.on_process = on_process, .on_sample = on_sample, .poll = poll_wall},
    .prepare = find_threads,
    .start = start,
    .before_reading = walk_deferred_waits,
    .read = read_wall,
    .add_notes = add_notes,
    .print_tables = print_tables,
    .start_period = forget_ticks,
    .close = forget_ticks,
};
