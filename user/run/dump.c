#include "run/dump.h"

#include "base/log.h"
#include "event/profiles.h"
#include "output/dump.h"
#include "output/sink.h"
#include "stack/snapshot.h"
#include "stack/tasks.h"
#include "target/memory_file.h"
#include "target/process.h"

/* A dump is a profile with a sample for each thread and task. */
static const struct event_ops dump_ops = {.name = "dump", .types = {{"samples", "count"}}};

static void add_thread(struct event *dump, const struct thread_snapshot *found)
{
    static const char *const states[] = {"running", "runnable", "blocked", "uninterruptible",
                                         "stopped"};
    struct engine *engine = dump->shared->engine;
    u32 trace = found->trace == TABLE_NONE
                    ? engine_marker_trace(engine, found->thread, MARKER_UNKNOWN_STACK)
                    : found->trace;
    const char *state = found->awaits_lock && found->state == LISTED_BLOCKED
                            ? "gil"
                            : states[found->state % COUNT_OF(states)];

    trace = traces_with_label(&engine->traces, trace, (struct label){"state", state});
    trace = traces_with_label(&engine->traces, trace,
                              (struct label){DUMP_LOCK_LABEL, found->holds_lock ? "true" : ""});
    ++*event_sums(dump, trace);
}

static void add_tasks(struct event *dump, struct task_list *list, struct process *process)
{
    struct engine *engine = dump->shared->engine;
    struct memory_file file = {0};

    if (!process_may_have_tasks(process) ||
        !memory_file_open(&file, process_live_thread((pid_t)process->pid)))
        return;
    if (task_list_read(list, process, &file) == TASKS_SOME)
        log_warning(
            "some tasks of process %u may be missing, as they are more than %d or changed too fast",
            process->pid, MAX_TASKS);
    memory_file_close(&file);
    array_for_each (task, &list->all) {
        const struct label labels[] = {
            {"task", *task_name(list, task) ? task_name(list, task) : "[no name]"},
            {"state", task_state_names[task->state]},
            {DUMP_PARENT_LABEL,
             task->parent == TABLE_NONE ? "" : task_name(list, &list->all.items[task->parent])}};
        struct trace trace = {threads_of_process(&engine->model->threads, process)->id, NO_LABELS,
                              task->stack};

        for (size_t i = 0; i < COUNT_OF(labels); i++)
            trace.labels = traces_add_label(&engine->traces, trace.labels, labels[i]);
        ++*event_sums(dump, traces_add(&engine->traces, trace));
    }
}

static int print(const struct event *dump, bool wants_json)
{
    struct profile *profile = event_profile(dump);
    SCOPED struct buffer text = {0};

    (wants_json ? dump_encode_json : dump_encode_text)(profile, &text);
    profile_free(profile);
    return sink_write("-", &text) ? EXIT_FAILED : EXIT_DONE;
}

int dump_run(struct recording *recording)
{
    const struct run_config *config = recording->config;
    struct event dump = {&dump_ops, &recording->events, .sums = TABLE_OF(u64)};
    SCOPED struct snapshot snapshot = {0};
    struct task_list list;

    if (!snapshot_take(&snapshot, &recording->engine, !config->has_frame_choice))
        return EXIT_FAILED;
    if (!snapshot.threads.count) {
        if (config->target_kind == TARGET_NAMES)
            log_error("no process is named %s; find the name with `ps -e`",
                      recording->model.target_name);
        else
            log_error("the target has no thread left; check that it still runs");
        return EXIT_FAILED;
    }
    array_for_each (found, &snapshot.threads)
        add_thread(&dump, found);
    task_list_init(&list, &recording->engine);
    table_for_each (struct process, process, &recording->model.processes.by_image)
        add_tasks(&dump, &list, process);
    task_list_free(&list);

    int status = print(&dump, config->wants_json);

    table_free(&dump.sums);
    return status;
}
