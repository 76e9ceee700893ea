#include "cli/targets.h"

#include "base/log.h"
#include "output/top.h"
#include "probe/library_search.h"

#include <errno.h>
#include <poll.h>
#include <unistd.h>

static int watch(struct targets *targets, pid_t pid)
{
    int fd = process_open(pid);

    if (fd >= 0)
        array_push(&targets->processes, {pid, fd});
    return MIN(fd, 0);
}

/* The live view has the terminal, so what the command would print there goes to a file. */
static int launch(struct targets *targets, const struct options *options)
{
    char *path = options->action == ACTION_TOP && top_has_terminal()
                     ? alloc_printf("tracer-top-%d.log", getpid())
                     : NULL;
    FILE *stand_in = path ? output_open_growing(path, "`cd`") : NULL;
    int error = path && !stand_in ? -EIO
                                  : command_prepare(&targets->command, options->command,
                                                    stand_in ? fileno(stand_in) : -1);

    if (stand_in) {
        log_info("what the command prints goes to %s", path);
        fclose(stand_in);
    }
    free(path);
    return error ?: watch(targets, targets->command.pid);
}

int targets_open(struct targets *targets, const struct options *options)
{
    int error = 0;

    *targets = (struct targets){.is_command = options->command != NULL};
    if (targets->is_command)
        return launch(targets, options);
    for (size_t i = 0; i < options->pids.count && !error; i++)
        error = watch(targets, options->pids.items[i]);
    return error;
}

int targets_follow(struct targets *targets, struct collector *collector, struct prober *prober)
{
    u64 flags = targets->is_command ? PROCESS_FOLLOW_CHILDREN | PROCESS_AWAITS_EXEC : 0;
    char *path = targets->is_command ? command_program(&targets->command) : NULL;
    /* Read ahead of its exec, so that the first samples in it are as good as the rest. */
    const struct file *program = targets->program =
        path ? files_preload(&collector->files, targets->command.pid, path) : NULL;
    struct file_list needed = {0};

    free(path);
    /* A program's start is when it maps and touches the most. */
    if (program && (collector->memory.features.rss || collector->memory.features.vmem)) {
        array_push(&needed.all, program);
        library_add_dependencies(&collector->files, targets->command.pid, &needed);
        array_free(&needed.all);
    }
    array_for_each (watched, &targets->processes) {
        struct process *process = collector_add_process(collector, watched->pid, flags);

        if (!process ||
            (prober && !prober_add_process(prober, process, targets->is_command, program)))
            return -EINVAL;
    }
    collector_describe(collector);
    return 0;
}

int targets_start(struct targets *targets)
{
    return targets->is_command ? command_start(&targets->command) : 0;
}

int targets_exit_status(const struct targets *targets, int patience_ms)
{
    int status = 0;

    if (!targets->is_command)
        return 0;

    struct pollfd end = {.fd = targets->processes.items[0].fd, .events = POLLIN};

    if (end.fd >= 0)
        poll(&end, 1, patience_ms);
    if (!command_status(&targets->command, &status))
        log_info("'%s' keeps running, as pid %d", targets->command.name, targets->command.pid);
    return status;
}

void targets_close(struct targets *targets)
{
    array_for_each (process, &targets->processes)
        if (process->fd >= 0)
            close(process->fd);
    array_free(&targets->processes);
}
