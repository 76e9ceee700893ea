#include "run/targets.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/signals.h"
#include "output/sink.h"
#include "output/top.h"
#include "probe/library_search.h"
#include "stack/waiting.h"
#include "target/members.h"

#include <errno.h>
#include <poll.h>
#include <unistd.h>

#define MAX_LISTINGS 8

static int watch(struct targets *targets, pid_t pid)
{
    int fd = process_open(pid);

    if (fd >= 0)
        array_push(&targets->processes, {pid, fd});
    return MIN(fd, 0);
}

static bool takes_standard_output(const struct run_config *config)
{
    array_for_each (output, &config->outputs)
        if (sink_is_standard_output(output->output.path))
            return true;
    return config->statistics.path && sink_is_standard_output(config->statistics.path);
}

/* The live view has the terminal, so what the command would print there goes to a file. */
static int launch(struct targets *targets, const struct run_config *config)
{
    SCOPED char *path = config->mode == RUN_TOP && top_has_terminal()
                            ? alloc_printf("tracer-top-%d.log", getpid())
                            : NULL;
    struct command_streams streams = {path ? sink_open_growing(path, "`cd`") : -1,
                                      takes_standard_output(config)};
    int error = path && streams.terminal_stand_in < 0
                    ? -EIO
                    : command_prepare(&targets->command, config->command, streams);

    if (streams.terminal_stand_in >= 0) {
        log_info("what the command prints goes to %s", path);
        close(streams.terminal_stand_in);
    }
    return error ?: watch(targets, targets->command.pid);
}

int targets_open(struct targets *targets, const struct run_config *config)
{
    int error = 0;

    *targets = (struct targets){.is_command = config->command != NULL,
                                .follows_children = config->follows_children};
    if (targets->is_command)
        return launch(targets, config);
    if (config->target_kind != TARGET_PIDS && !selection_open(&targets->selection, config))
        return -ESRCH;
    array_for_each (container, &targets->selection.containers)
        error = error ?: watch(targets, container->pid);
    for (size_t i = 0; i < config->pids.count && !error; i++)
        error = watch(targets, config->pids.items[i]);
    return error;
}

static struct pids list_members(const struct targets *targets)
{
    struct pids members = {0};

    array_for_each (watched, &targets->processes)
        if (watched->fd >= 0)
            array_push(&members.all, watched->pid);
    selection_list(&targets->selection, &members);
    if (targets->follows_children && !targets->selection.cgroups.all.count &&
        targets->selection.membership.test != MEMBER_ALWAYS)
        members_add_descendants(&members);
    return members;
}

static bool has_members(const struct targets *targets)
{
    return targets->follows_children || targets->selection.title;
}

static bool is_running(pid_t pid)
{
    return process_live_thread(pid) || process_is_kernel_thread(pid);
}

/* A member that is not followed yet may fork meanwhile, so they are listed until none is new. */
static int follow_members(struct targets *targets, struct model *model, struct prober *prober)
{
    for (size_t round = 0, before = SIZE_MAX;
         round < MAX_LISTINGS && before != targets->member_count; round++) {
        struct pids members = list_members(targets);
        bool has_failed = false;

        before = targets->member_count;
        array_for_each (pid, &members.all) {
            if (has_failed || signals_ask_to_end() || *pid == getpid() ||
                kernel_process(model->kernel, *pid).image || !is_running(*pid))
                continue;

            struct process *process = model_add_process(
                model, *pid, targets->follows_children ? PROCESS_FOLLOW_CHILDREN : 0, false);

            has_failed = !process;
            targets->member_count++;
            if (process && prober)
                prober_add_member(prober, process);
        }
        array_free(&members.all);
        if (has_failed)
            return -EINVAL;
    }
    return 0;
}

/* A program's start is when it maps and touches the most, and each of those takes a stack. */
static void preload_libraries(struct model *model, const struct process *process,
                              const struct file *program)
{
    SCOPED struct file_list needed = {0};

    if (!program || !kernel_options(model->kernel)->group_count)
        return;
    array_push(&needed.all, program);
    library_add_dependencies(&model->files, process, &needed);
}

int targets_follow(struct targets *targets, struct model *model, struct prober *prober)
{
    u64 flags = (targets->follows_children ? PROCESS_FOLLOW_CHILDREN : 0) |
                (targets->is_command ? PROCESS_AWAITS_EXEC : 0);
    SCOPED char *path = targets->is_command ? command_program(&targets->command) : NULL;
    /* Read ahead of its exec, so that the first samples in it are as good as the rest. */
    const struct file *program = targets->program =
        path ? files_preload(&model->files, targets->command.pid, path) : NULL;

    if (!selection_apply(&targets->selection, model))
        return -EINVAL;
    array_for_each (watched, &targets->processes) {
        struct process *process = model_add_process(model, watched->pid, flags, true);

        if (!process)
            return -EINVAL;
        process->next_environment = targets->is_command ? &targets->command.environment : NULL;
        preload_libraries(model, process, program);
        if (prober && !prober_add_process(prober, process, targets->is_command, program))
            return -EINVAL;
    }
    if (has_members(targets) && !targets->is_command && follow_members(targets, model, prober))
        return -EINVAL;
    model_describe(model);
    return 0;
}

void targets_recover(struct targets *targets, struct model *model, struct prober *prober)
{
    if (!has_members(targets) || now_ns() < targets->checked_at + NS_PER_SECOND / 2)
        return;

    u64 skipped = kernel_skipped_runs(model->kernel, COST_LIFECYCLE);

    if (skipped > targets->skipped_events)
        follow_members(targets, model, prober);
    targets->skipped_events = skipped;
    targets->checked_at = now_ns();
}

static void read_new_program(void *engine)
{
    engine_drain(engine);
    waiting_finish(engine, true);
}

static bool is_interpreter(const struct file *program)
{
    for (int runtime = 0; program && runtime < RUNTIME_COUNT; runtime++)
        if (program->interpreters[runtime] && !program->interpreters[runtime]->refusal)
            return true;
    return false;
}

int targets_start(struct targets *targets, struct engine *engine, bool counts_by_context)
{
    bool must_wait = counts_by_context || is_interpreter(targets->program);

    return targets->is_command
               ? command_start(&targets->command, must_wait ? read_new_program : NULL, engine)
               : 0;
}

void targets_note_end(struct targets *targets, struct kernel *kernel, struct watched_process *ended)
{
    close(ended->fd);
    ended->fd = -1;
    selection_end_container(&targets->selection, kernel, ended->pid);
}

bool targets_have_ended(const struct targets *targets)
{
    if (targets->selection.cgroups.all.count)
        return cgroups_are_removed(&targets->selection.cgroups);
    array_for_each (process, &targets->processes)
        if (process->fd >= 0)
            return false;
    return targets->processes.count;
}

/* Ctrl-C reaches the command too, which decides what it means. */
static void stay_for_command(const struct command *command, int end)
{
    log_info("recording has ended; waiting for '%s' (pid %d), which needs its terminal",
             command->name, command->pid);
    close(STDOUT_FILENO);
    while (!signals_wait(end, POLLIN, -1)) {
        signals_forget_interrupt();
        if (signals_ask_to_end())
            break;
    }
}

int targets_exit_status(const struct targets *targets, int patience_ms)
{
    const struct command *command = &targets->command;
    int status = 0;

    if (!targets->is_command)
        return 0;

    struct pollfd end = {.fd = targets->processes.items[0].fd, .events = POLLIN};

    if (end.fd >= 0 && !poll(&end, 1, patience_ms) && command->needs_the_tracer &&
        !signals_ask_to_end())
        stay_for_command(command, end.fd);
    if (!command_status(command, &status))
        log_info("'%s' keeps running, as pid %d", command->name, command->pid);
    return status;
}

void targets_close(struct targets *targets)
{
    array_for_each (process, &targets->processes)
        if (process->fd >= 0)
            close(process->fd);
    array_free(&targets->processes);
    command_free(&targets->command);
    selection_close(&targets->selection);
}
