/* The event tasks: elapsed time by await stack. The tracer reads every task from outside, at
 * intervals, and each reading stands for the time since the one before. */
#include "base/log.h"
#include "event/event.h"
#include "event/rankings.h"
#include "stack/tasks.h"
#include "target/memory_file.h"
#include "target/process.h"

/* After a reading the tracer rests this many times as long. */
#define REST_FACTOR 14

#define FIRST_SCAN_INTERVAL (10 * NS_PER_MS)
#define LONGEST_SCAN_INTERVAL (5 * NS_PER_SECOND)

struct watched {
    struct process *process;
    u64 since;
    u64 read_at;
    struct memory_file file;
    bool is_open;
};

struct tasks {
    struct event event;
    struct task_list list;
    ARRAY(struct watched) watched;
    u64 due;                                         /* 0 until the recording starts */
    u64 readings, partial_readings, slowed_readings; /* in this period */
    size_t most_tasks;
    bool has_found_any;
};

static void open_tasks(void *self)
{
    task_list_init(&((struct tasks *)self)->list, ((struct event *)self)->shared->engine);
}

static bool stays(struct watched *watched, bool is_closing)
{
    if (!is_closing && !watched->process->has_ended && !watched->process->was_replaced)
        return true;
    if (watched->is_open)
        memory_file_close(&watched->file);
    return false;
}

static void close_tasks(void *self)
{
    struct tasks *tasks = self;

    array_keep_if(&tasks->watched, watched, stays(watched, true));
    array_free(&tasks->watched);
    task_list_free(&tasks->list);
}

static void forget_ended(void *self)
{
    array_keep_if(&((struct tasks *)self)->watched, watched, stays(watched, false));
}

static void on_attach(void *self, struct process *process)
{
    struct tasks *tasks = self;

    array_for_each (watched, &tasks->watched)
        if (watched->process == process)
            return;
    array_push(&tasks->watched, {process, now_ns(), .read_at = now_ns()});
}

static void on_process(void *self, struct process *process, const struct process_record *record)
{
    if (record->event <= PROCESS_JOIN)
        on_attach(self, process);
    forget_ended(self);
}

static void start(void *self, u64 time)
{
    struct tasks *tasks = self;

    tasks->due = time;
    array_for_each (watched, &tasks->watched)
        watched->read_at = time;
}

/* A task that awaits others has no time of its own: theirs lies under its frames. */
static void add_tasks(struct tasks *tasks, const struct process *process, u64 ns)
{
    struct engine *engine = tasks->event.shared->engine;
    u32 thread = threads_of_process(&engine->model->threads, process)->id;
    u64 tick_ns = events_tick_ns(tasks->event.shared);

    array_for_each (task, &tasks->list.all) {
        if (task->awaits_others)
            continue;

        u32 labels = traces_add_label(&engine->traces, NO_LABELS,
                                      (struct label){"state", task_state_names[task->state]});
        struct trace trace = {
            thread, traces_add_task(&engine->traces, labels, task_name(&tasks->list, task)),
            task_list_nested_stack(&tasks->list, task)};
        u64 *sums = event_sums(&tasks->event, traces_add(&engine->traces, trace));

        sums[1] += ns;
        sums[0] = (sums[1] + tick_ns / 2) / tick_ns;
    }
}

static void read_all(void *self)
{
    struct tasks *tasks = self;
    size_t count = 0;
    bool is_partial = false;

    array_for_each (watched, &tasks->watched) {
        struct process *process = watched->process;
        u64 now = now_ns(), ns = now - watched->read_at;

        watched->read_at = now;
        if (!process_may_have_tasks(process))
            processes_scan_if_due(&event_model(self)->processes, process, watched->since,
                                  FIRST_SCAN_INTERVAL, LONGEST_SCAN_INTERVAL);
        if (!process_may_have_tasks(process))
            continue;
        watched->is_open =
            watched->is_open ||
            memory_file_open(&watched->file, process_live_thread((pid_t)process->pid));

        enum task_listing listing =
            watched->is_open ? task_list_read(&tasks->list, process, &watched->file) : TASKS_NONE;

        if (listing == TASKS_NONE)
            continue;
        tasks->has_found_any = true;
        is_partial |= listing == TASKS_SOME && memory_file_is_alive(&watched->file);
        count += tasks->list.all.count;
        add_tasks(tasks, process, ns);
    }
    tasks->readings++;
    tasks->partial_readings += is_partial;
    tasks->most_tasks = MAX(tasks->most_tasks, count);
}

/* The intervals are uneven, so that no rhythm of the target's can keep step with them. */
static u64 poll_tasks(void *self)
{
    struct tasks *tasks = self;
    u64 now = now_ns(), cpu_before = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    u64 tick_ns = events_tick_ns(tasks->event.shared);

    if (!tasks->due || now < tasks->due)
        return tasks->due ? tasks->due - now : UINT64_MAX;
    read_all(tasks);

    u64 rest = REST_FACTOR * (clock_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_before);
    u64 interval = MAX(tick_ns, rest);

    tasks->slowed_readings += rest > tick_ns;
    tasks->due = now + interval * 3 / 4 + hash_bytes(&now, sizeof(now)) % (interval / 2 + 1);
    return time_until(tasks->due);
}

static void add_notes(void *self, struct shared_notes *shared)
{
    struct tasks *tasks = self;
    struct notes *notes = &tasks->event.notes;

    (void)shared;
    if (!tasks->has_found_any)
        notes_add(notes, "the target has no asyncio, greenlets or goroutines that can be read; "
                         "for the time of its threads, use -e wall");
    if (2 * tasks->slowed_readings > tasks->readings)
        notes_add(notes, "tasks were read only every %s, to keep the tracer under a tenth of a CPU",
                  units_duration(event_covered_ns(self) / tasks->readings).text);
    notes_count(notes, tasks->list.incomplete, "stack",
                "of tasks cut or unknown, mostly as the task moved on while it was read");
    notes_number(notes, tasks->partial_readings, "reading",
                 "may lack some tasks, as they were too many or changed too fast");
}

static void print_tables(const void *self)
{
    rankings_print_awaiting(((const struct event *)self)->profile);
}

static void print_totals(const void *self)
{
    const struct tasks *tasks = self;

    log_info("tasks: up to %s at a time, in %s reading%s", units_count(tasks->most_tasks).text,
             units_count(tasks->readings).text, units_plural(tasks->readings));
}

static void start_period(void *self)
{
    struct tasks *tasks = self;

    tasks->readings = tasks->partial_readings = tasks->slowed_readings = tasks->most_tasks = 0;
}

const struct event_ops tasks_event = {
    .name = "tasks",
    .size = sizeof(struct tasks),
    .types = {{"samples", "count"}, {"wall", "nanoseconds"}},
    .default_type = 1,
    .needs_ticks = true,
    .cost.source = COST_TICKS,
    .open = open_tasks,
    .subscription = {.on_attach = on_attach,
                     .on_process = on_process,
                     .poll = poll_tasks,
                     .forget_unused = forget_ended},
    .start = start,
    .before_reading = read_all,
    .add_notes = add_notes,
    .print_tables = print_tables,
    .print_totals = print_totals,
    .start_period = start_period,
    .close = close_tasks,
};
