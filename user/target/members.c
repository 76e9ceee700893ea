#include "target/members.h"

#include "base/log.h"
#include "base/table.h"

#include <fts.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <unistd.h>

#define CGROUP_ROOT "/sys/fs/cgroup/"
#define ROOT_INODE 1

void members_add_descendants(struct pids *members)
{
    SCOPED struct pids machine = pids_in_folder("/proc");
    SCOPED pid_t *parents = alloc_zeroed(machine.all.count * sizeof(*parents));
    SCOPED_TABLE struct table listed = {0};

    array_for_each (pid, &members->all)
        table_intern(&listed, pid, sizeof(*pid), NULL);
    for (size_t i = 0; i < machine.all.count; i++)
        parents[i] = (pid_t)process_stat_field(machine.all.items[i], STAT_PARENT);
    for (size_t before = 0; before != members->all.count;) {
        before = members->all.count;
        for (size_t i = 0; i < machine.all.count; i++) {
            bool added = false;

            if (table_find(&listed, &parents[i], sizeof(*parents)) != TABLE_NONE)
                table_intern(&listed, &machine.all.items[i], sizeof(pid_t), &added);
            if (added)
                array_push(&members->all, machine.all.items[i]);
        }
    }
}

void members_add_mount_namespace(struct pids *members, u64 namespace)
{
    SCOPED struct pids machine = pids_in_folder("/proc");

    array_for_each (pid, &machine.all)
        if (process_mount_namespace(*pid) == namespace)
            array_push(&members->all, *pid);
}

static bool has_item(const char *list, const char *item)
{
    SCOPED char *bounded = alloc_printf(",%s,", list), *wanted = alloc_printf(",%s,", item);

    return strstr(bounded, wanted);
}

/* A version 1 hierarchy is mounted with its controllers for options, and /proc has its number. */
static u64 hierarchy_of(dev_t device)
{
    struct mounts mounts = process_mounts(getpid());
    SCOPED struct buffer own = {0};
    u64 found = 0;

    buffer_read_file(&own, "/proc/self/cgroup");
    for (char *rest = buffer_text(&own), *line; (line = strsep(&rest, "\n")) && *line;) {
        u64 number = strtoull(strsep(&line, ":"), NULL, 10);
        const char *controller = strsep(&line, ",:");

        array_for_each (mount, &mounts.all)
            if (mount->device == device && controller && *controller &&
                has_item(mount->options, controller))
                found = number;
    }
    mounts_free(&mounts);
    return found;
}

char *cgroup_find(const char *path, struct membership *membership)
{
    static const char *const places[] = {"",
                                         CGROUP_ROOT,
                                         CGROUP_ROOT "unified/",
                                         CGROUP_ROOT "systemd/",
                                         CGROUP_ROOT "system.slice/",
                                         CGROUP_ROOT "unified/system.slice/"};

    for (size_t i = 0; i < COUNT_OF(places); i++) {
        char *folder = alloc_printf("%s%s", places[i], path);
        struct statfs system;
        struct stat status;
        bool is_cgroup =
            !statfs(folder, &system) &&
            (system.f_type == CGROUP2_SUPER_MAGIC || system.f_type == CGROUP_SUPER_MAGIC) &&
            !stat(folder, &status) && S_ISDIR(status.st_mode);

        if (is_cgroup && status.st_ino != ROOT_INODE) {
            membership->cgroup = status.st_ino;
            membership->cgroup_hierarchy =
                system.f_type == CGROUP_SUPER_MAGIC ? hierarchy_of(status.st_dev) : 0;
            return folder;
        }
        free(folder);
        if (is_cgroup) {
            log_error("'%s' is the root cgroup, and the whole machine is no target; name a unit or "
                      "a pod below it",
                      path);
            return NULL;
        }
    }
    log_error("'%s' is not a cgroup; give --cgroup a folder under " CGROUP_ROOT
              ", or what follows the last ':' in /proc/PID/cgroup",
              path);
    return NULL;
}

void members_add_cgroup(struct pids *members, const char *folder)
{
    FTS *tree = fts_open((char *[]){(char *)folder, NULL},
                         FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR, NULL);

    for (const FTSENT *entry; tree && (entry = fts_read(tree));) {
        SCOPED struct buffer list = {0};
        pid_t pid;

        if (strcmp(entry->fts_name, "cgroup.procs") == 0)
            buffer_read_file(&list, entry->fts_path);
        /* One outside the tracer's PID namespace is listed as 0. */
        for (char *next = buffer_text(&list); *next && next[1];)
            if ((pid = (pid_t)strtol(next, &next, 10)))
                array_push(&members->all, pid);
    }
    if (tree)
        fts_close(tree);
}
