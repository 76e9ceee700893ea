#include "cli/targets.h"

#include "base/log.h"
#include "output/top.h"
#include "probe/library_search.h"
#include "target/members.h"

#include <errno.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#define MAX_LISTINGS 8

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

/* A container is the processes in its mount namespace, and their descendants. Unlike a cgroup, each
 * has one, also a rootless one. It ends with its first process. */
static int open_container(struct targets *targets, const char *wanted)
{
    struct containers containers = {0};
    const struct container *found = containers_find(&containers, wanted);
    int error = found ? watch(targets, found->pid) : -ESRCH;

    if (found) {
        targets->name = alloc_text(found->name);
        targets->membership.mount_namespace = found->mount_namespace;
    }
    containers_free(&containers);
    return error;
}

int targets_open(struct targets *targets, const struct options *options)
{
    int error = 0;

    *targets = (struct targets){.is_command = options->command != NULL,
                                .follows_children = options_follow_children(options)};
    if (targets->is_command)
        return launch(targets, options);
    if (options->container)
        return open_container(targets, options->container);
    if (options->cgroup) {
        targets->name = alloc_text(options->cgroup);
        targets->cgroup_folder = cgroup_find(options->cgroup, &targets->membership);
        return targets->cgroup_folder ? 0 : -ENOENT;
    }
    for (size_t i = 0; i < options->pids.count && !error; i++)
        error = watch(targets, options->pids.items[i]);
    return error;
}

static struct members list_members(const struct targets *targets)
{
    struct members members = {0};

    array_for_each (watched, &targets->processes)
        array_push(&members.pids, watched->pid);
    if (targets->membership.mount_namespace)
        members_add_mount_namespace(&members, targets->membership.mount_namespace);
    if (targets->cgroup_folder)
        members_add_cgroup(&members, targets->cgroup_folder);
    else
        members_add_descendants(&members);
    return members;
}

/* One that is not followed yet may fork meanwhile, so they are listed until none is new. */
static int follow_members(struct targets *targets, struct collector *collector,
                          struct prober *prober)
{
    for (size_t round = 0, before = SIZE_MAX;
         round < MAX_LISTINGS && before != targets->member_count; round++) {
        struct members members = list_members(targets);
        bool has_failed = false;

        before = targets->member_count;
        array_for_each (pid, &members.pids) {
            if (has_failed || *pid == getpid() || kernel_process(collector->kernel, *pid).image ||
                !process_live_thread(*pid))
                continue;

            struct process *process =
                collector_add_process(collector, *pid, PROCESS_FOLLOW_CHILDREN, false);

            has_failed = !process;
            targets->member_count++;
            if (process && prober)
                prober_add_member(prober, process);
        }
        array_free(&members.pids);
        if (has_failed)
            return -EINVAL;
    }
    return 0;
}

int targets_follow(struct targets *targets, struct collector *collector, struct prober *prober)
{
    u64 flags = (targets->follows_children ? PROCESS_FOLLOW_CHILDREN : 0) |
                (targets->is_command ? PROCESS_AWAITS_EXEC : 0);
    char *path = targets->is_command ? command_program(&targets->command) : NULL;
    /* Read ahead of its exec, so that the first samples in it are as good as the rest. */
    const struct file *program = targets->program =
        path ? files_preload(&collector->files, targets->command.pid, path) : NULL;
    struct file_list needed = {0};

    free(path);
    /* A program's start is when it maps and touches the most, and each of those takes a stack. */
    if (program && (collector->memory.features.rss || collector->memory.features.wall ||
                    collector->memory.features.vmem)) {
        array_push(&needed.all, program);
        library_add_dependencies(&collector->files, targets->command.pid, &needed);
        array_free(&needed.all);
    }
    collector->target_name = targets->name;
    collector->processes.container = targets->membership.mount_namespace ? targets->name : NULL;
    kernel_set_membership(collector->kernel, &targets->membership);
    array_for_each (watched, &targets->processes) {
        struct process *process = collector_add_process(collector, watched->pid, flags, true);

        if (!process ||
            (prober && !prober_add_process(prober, process, targets->is_command, program)))
            return -EINVAL;
    }
    if (targets->follows_children && !targets->is_command &&
        follow_members(targets, collector, prober))
        return -EINVAL;
    collector_describe(collector);
    return 0;
}

static void read_new_program(void *collector)
{
    collector_drain(collector);
}

int targets_start(struct targets *targets, struct collector *exact)
{
    return targets->is_command
               ? command_start(&targets->command, exact ? read_new_program : NULL, exact)
               : 0;
}

bool targets_have_ended(const struct targets *targets)
{
    struct stat status;

    if (targets->cgroup_folder)
        return stat(targets->cgroup_folder, &status) || status.st_ino != targets->membership.cgroup;
    array_for_each (process, &targets->processes)
        if (process->fd >= 0)
            return false;
    return true;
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
    free(targets->cgroup_folder);
    free(targets->name);
}
