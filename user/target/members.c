#include "target/members.h"

#include "base/log.h"
#include "base/table.h"

#include <dirent.h>
#include <fts.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <unistd.h>

#define CGROUP_ROOT "/sys/fs/cgroup/"
#define ROOT_INODE 1

struct members members_of_machine(void)
{
    struct members all = {0};
    DIR *folder = opendir("/proc");

    for (struct dirent *entry; folder && (entry = readdir(folder));)
        if (strtol(entry->d_name, NULL, 10) > 0)
            array_push(&all.pids, (pid_t)strtol(entry->d_name, NULL, 10));
    if (folder)
        closedir(folder);
    return all;
}

void members_add_descendants(struct members *members)
{
    struct members all = members_of_machine();
    pid_t *parents = alloc_zeroed(all.pids.count * sizeof(*parents));
    struct table listed = {0};

    array_for_each (pid, &members->pids)
        table_intern(&listed, pid, sizeof(*pid), NULL);
    for (size_t i = 0; i < all.pids.count; i++)
        parents[i] = (pid_t)process_stat_field(all.pids.items[i], STAT_PARENT);
    for (size_t before = 0; before != members->pids.count;) {
        before = members->pids.count;
        for (size_t i = 0; i < all.pids.count; i++) {
            bool added = false;

            if (table_find(&listed, &parents[i], sizeof(*parents)) != TABLE_NONE)
                table_intern(&listed, &all.pids.items[i], sizeof(pid_t), &added);
            if (added)
                array_push(&members->pids, all.pids.items[i]);
        }
    }
    table_free(&listed);
    free(parents);
    array_free(&all.pids);
}

void members_add_mount_namespace(struct members *members, u64 namespace)
{
    struct members all = members_of_machine();

    array_for_each (pid, &all.pids)
        if (process_mount_namespace(*pid) == namespace)
            array_push(&members->pids, *pid);
    array_free(&all.pids);
}

static bool has_item(const char *list, const char *item)
{
    char *bounded = alloc_printf(",%s,", list), *wanted = alloc_printf(",%s,", item);
    bool has_it = strstr(bounded, wanted);

    free(bounded);
    free(wanted);
    return has_it;
}

/* A version 1 hierarchy is mounted with its controllers for options, and /proc has its number. */
static u64 hierarchy_of(dev_t device)
{
    struct mounts mounts = process_mounts(getpid());
    struct buffer own = {0};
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
    buffer_free(&own);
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

void members_add_cgroup(struct members *members, const char *folder)
{
    FTS *tree = fts_open((char *[]){(char *)folder, NULL},
                         FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR, NULL);

    for (const FTSENT *entry; tree && (entry = fts_read(tree));) {
        struct buffer list = {0};
        pid_t pid;

        if (strcmp(entry->fts_name, "cgroup.procs") == 0)
            buffer_read_file(&list, entry->fts_path);
        /* One outside the tracer's PID namespace is listed as 0. */
        for (char *next = buffer_text(&list); *next && next[1];)
            if ((pid = (pid_t)strtol(next, &next, 10)))
                array_push(&members->pids, pid);
        buffer_free(&list);
    }
    if (tree)
        fts_close(tree);
}
