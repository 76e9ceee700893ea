#include "target/members.h"

#include "base/log.h"
#include "base/table.h"
#include "base/text.h"

#include <fts.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <unistd.h>

#define CGROUP_ROOT "/sys/fs/cgroup/"
#define HOST_CGROUP_ROOT "/proc/1/root" CGROUP_ROOT
#define ROOT_INODE 1

void members_add_descendants(struct pids *members)
{
    SCOPED struct pids machine = pids_in_folder("/proc");
    SCOPED pid_t *parents = alloc_zeroed(machine.all.count * sizeof(*parents));
    SCOPED_TABLE struct table listed = {0};

    array_for_each (pid, &members->all)
        table_intern(&listed, pid, sizeof(*pid), NULL);
    for (size_t i = 0; i < machine.all.count; i++)
        parents[i] = process_parent(machine.all.items[i]);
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

static bool is_cgroup(const char *folder, bool *is_version_1, struct stat *status)
{
    struct statfs system;

    if (statfs(folder, &system) || stat(folder, status) || !S_ISDIR(status->st_mode))
        return false;
    *is_version_1 = system.f_type == CGROUP_SUPER_MAGIC;
    return *is_version_1 || system.f_type == CGROUP2_SUPER_MAGIC;
}

bool cgroups_add(struct cgroups *cgroups, const char *path)
{
    static const char *const places[] = {"",
                                         CGROUP_ROOT,
                                         CGROUP_ROOT "unified/",
                                         CGROUP_ROOT "systemd/",
                                         CGROUP_ROOT "system.slice/",
                                         CGROUP_ROOT "unified/system.slice/"};

    for (size_t i = 0; i < COUNT_OF(places); i++) {
        SCOPED char *folder = alloc_printf("%s%s", places[i], path);
        struct stat status;
        bool is_version_1;

        if (!is_cgroup(folder, &is_version_1, &status))
            continue;

        u64 hierarchy = is_version_1 ? hierarchy_of(status.st_dev) : 0;

        if (status.st_ino == ROOT_INODE) {
            log_error("'%s' is the root cgroup; name a unit or a pod below it, or use --all for "
                      "the whole machine",
                      path);
            return false;
        }
        if (cgroups->all.count && hierarchy != cgroups->hierarchy) {
            log_error("'%s' is in another hierarchy than '%s'; give cgroups of one hierarchy",
                      folder, cgroups->all.items[0].folder);
            return false;
        }
        cgroups->hierarchy = hierarchy;
        array_for_each (known, &cgroups->all)
            if (known->id == status.st_ino)
                return true;
        array_push(&cgroups->all, {alloc_text(folder), status.st_ino});
        return true;
    }
    log_error("'%s' is not a cgroup; give --cgroup a folder under " CGROUP_ROOT
              ", or what follows the last ':' in /proc/PID/cgroup",
              path);
    return false;
}

bool cgroups_are_removed(const struct cgroups *cgroups)
{
    struct stat status;

    array_for_each (cgroup, &cgroups->all)
        if (!stat(cgroup->folder, &status) && status.st_ino == cgroup->id)
            return false;
    return true;
}

void cgroups_free(struct cgroups *cgroups)
{
    array_for_each (cgroup, &cgroups->all)
        free(cgroup->folder);
    array_free(&cgroups->all);
}

static FTS *open_tree(const char *folder)
{
    return fts_open((char *[]){(char *)folder, NULL},
                    FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR | FTS_NOSTAT, NULL);
}

/* The kubelet calls it podUID, or under systemd kubepods-CLASS-podUID.slice. */
static bool is_named_for_a_pod(const char *name)
{
    return text_starts_with(name, "pod") || strstr(name, "-pod");
}

static char *find_pod_folder(const char *top, const char *id)
{
    FTS *tree = open_tree(top);
    char *found = NULL;

    for (const FTSENT *entry; tree && !found && (entry = fts_read(tree));)
        if (entry->fts_info == FTS_D && strstr(entry->fts_name, id) &&
            is_named_for_a_pod(entry->fts_parent->fts_name))
            found = alloc_printf("%.*s", entry->fts_pathlen - entry->fts_namelen, entry->fts_path);
    if (tree)
        fts_close(tree);
    return found;
}

/* Through process 1, as a tracer in a container has only its own part of the tree. */
char *cgroup_of_pod(const char *container_id)
{
    static const char *const tops[] = {HOST_CGROUP_ROOT, HOST_CGROUP_ROOT "unified",
                                       HOST_CGROUP_ROOT "systemd"};
    char *found = NULL;
    struct stat status;
    bool is_version_1;

    for (size_t i = 0; i < COUNT_OF(tops) && !found; i++)
        if (is_cgroup(tops[i], &is_version_1, &status))
            found = find_pod_folder(tops[i], container_id);
    return found;
}

void members_add_cgroup(struct pids *members, const char *folder)
{
    FTS *tree = open_tree(folder);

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

/* The first folder below the slices, as a unit may name those inside it as it likes. From another
 * cgroup namespace, the path starts by going up. */
static char *unit_in_path(char *path)
{
    static const char *const kinds[] = {".service", ".scope", ".socket", ".mount", ".swap"};
    const char *folder;

    do
        folder = strsep(&path, "/");
    while (folder && (!*folder || !strcmp(folder, "..") || text_ends_with(folder, ".slice")));
    for (size_t i = 0; folder && i < COUNT_OF(kinds); i++)
        if (text_ends_with(folder, kinds[i]))
            return alloc_text(folder);
    return NULL;
}

char *cgroup_unit(const char *cgroups)
{
    SCOPED char *copy = alloc_text(cgroups);
    char *unit = NULL;

    for (char *rest = copy, *line; !unit && (line = strsep(&rest, "\n"));) {
        strsep(&line, ":");

        const char *controllers = strsep(&line, ":");

        if (line && (!*controllers || !strcmp(controllers, "name=systemd")))
            unit = unit_in_path(line);
    }
    return unit;
}
