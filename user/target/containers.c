#include "target/containers.h"

#include "base/log.h"
#include "base/text.h"
#include "target/container_names.h"
#include "target/mounts.h"
#include "target/process.h"

#include <glob.h>
#include <unistd.h>

#define MAX_CANDIDATES 20
#define MAX_ANCESTORS 64
#define CONTAINERD_TASKS "/run/containerd/io.containerd.runtime.v2.task/*/*/init.pid"

/* Of the processes with one container id, the oldest is kept as the container's first. */
static void add(struct containers *containers, const char *id, pid_t pid)
{
    u64 namespace = process_mount_namespace(pid);

    /* A container's first process has left its parent's namespace. The engine's helpers have not,
     * nor has a container that is still being set up. */
    if (!namespace || namespace == process_mount_namespace(process_parent(pid)))
        return;
    array_for_each (known, &containers->all) {
        if (strcmp(known->id, id) != 0)
            continue;
        if (process_stat_field(pid, STAT_START_TIME) <
            process_stat_field(known->pid, STAT_START_TIME)) {
            known->pid = pid;
            known->mount_namespace = namespace;
        }
        return;
    }
    array_push(&containers->all, {alloc_text(id), container_names(id, pid), pid, namespace});
}

/* Each engine puts the id in the name of a cgroup: docker-ID.scope, /docker/ID, crio-ID.scope. */
static char *id_from_cgroup(pid_t pid)
{
    SCOPED struct buffer cgroups = {0};
    char *found = NULL;

    process_read_entry(&cgroups, pid, "cgroup");
    for (char *at = buffer_text(&cgroups); *at && !(found && *at == '\n');) {
        size_t length = strspn(at, "0123456789abcdef");

        found = length == CONTAINER_ID_LENGTH ? at : found;
        at += length ?: 1;
    }
    return found && !strstr(cgroups.data, "conmon-")
               ? alloc_printf("%.*s", CONTAINER_ID_LENGTH, found)
               : NULL;
}

/* A rootless container may have no cgroup of its own. */
static char *id_of(pid_t pid)
{
    return container_id_from_monitor(process_parent(pid)) ?: id_from_cgroup(pid);
}

/* containerd's own ids can be any word. */
static void add_containerd_tasks(struct containers *containers)
{
    glob_t files = {0};

    glob(CONTAINERD_TASKS, 0, NULL, &files);
    for (size_t i = 0; i < files.gl_pathc; i++) {
        SCOPED struct buffer pid = {0};

        buffer_read_file(&pid, files.gl_pathv[i]);
        *strrchr(files.gl_pathv[i], '/') = '\0';
        add(containers, text_base_name(files.gl_pathv[i]),
            (pid_t)strtol(buffer_text(&pid), NULL, 10));
    }
    globfree(&files);
}

void containers_list(struct containers *containers)
{
    if (containers->was_listed)
        return;

    SCOPED struct pids machine = pids_in_folder("/proc");

    array_for_each (pid, &machine.all) {
        SCOPED char *id = id_of(*pid);

        if (id)
            add(containers, id, *pid);
    }
    add_containerd_tasks(containers);
    containers->was_listed = true;
}

void name_list_add(struct name_list *list, const char *name)
{
    if (list->count++ < MAX_CANDIDATES)
        buffer_printf(&list->text, "%s%s", list->count > 1 ? ", " : "", name);
}

const char *name_list_text(struct name_list *list)
{
    if (list->count > MAX_CANDIDATES)
        buffer_printf(&list->text, " and %zu more", list->count - MAX_CANDIDATES);
    return buffer_text(&list->text);
}

/* 2 for a whole name or id, 1 for the start of an id. */
static int closeness(const struct container *container, const char *wanted)
{
    if (strcmp(container->origin.of[ORIGIN_CONTAINER], wanted) == 0 ||
        strcmp(container->id, wanted) == 0)
        return 2;
    return text_starts_with(container->id, wanted);
}

const struct container *containers_find(struct containers *containers, const char *wanted)
{
    const struct container *found = NULL;
    SCOPED struct name_list candidates = {0};
    int best = 0;

    /* Kubernetes writes containerd://ID. */
    wanted = strstr(wanted, "://") ? strstr(wanted, "://") + 3 : wanted + (*wanted == '/');
    containers_list(containers);
    array_for_each (container, &containers->all)
        best = MAX(best, closeness(container, wanted));
    array_for_each (container, &containers->all) {
        if (closeness(container, wanted) != best)
            continue;

        SCOPED char *name = alloc_printf("%s (%.*s)", container->origin.of[ORIGIN_CONTAINER],
                                         SHORT_ID_LENGTH, container->id);

        found = container;
        name_list_add(&candidates, name);
    }
    if (!candidates.count)
        log_error("there is no container '%s', and none can be seen running; check with `docker "
                  "ps`, run the tracer with sudo on the host, or use -p PID --children",
                  wanted);
    else if (!best || candidates.count > 1)
        log_error(best ? "'%s' could be several containers; give the id of one of %s"
                       : "no running container is '%s'; give one of %s",
                  wanted, name_list_text(&candidates));
    return best && candidates.count == 1 ? found : NULL;
}

static void release(struct container *container)
{
    free(container->id);
    origin_free(&container->origin);
}

/* The number of a namespace that has gone is given to the next. */
static bool is_running(const struct container *container)
{
    return process_mount_namespace(container->pid) == container->mount_namespace;
}

static bool release_if_ended(struct container *container)
{
    bool has_ended = !is_running(container);

    if (has_ended)
        release(container);
    return has_ended;
}

static const struct container *with_namespace(const struct containers *containers, u64 namespace)
{
    array_for_each (container, &containers->all)
        if (container->mount_namespace == namespace && is_running(container))
            return container;
    return NULL;
}

/* A container that began after the listing is found from the ancestor that entered it. Many
 * services have a mount namespace and are no container, and each then costs only a look at a few
 * processes. */
static void add_by_ancestor(struct containers *containers, pid_t pid, u64 namespace)
{
    pid_t parent = process_parent(pid);

    for (int step = 0; step < MAX_ANCESTORS && process_mount_namespace(parent) == namespace; step++)
        parent = process_parent(pid = parent);

    SCOPED char *id = id_of(pid);

    if (!id && !process_is_containerd_shim(parent))
        return;
    array_keep_if(&containers->all, container, !release_if_ended(container));
    if (id)
        add(containers, id, pid);
    else
        add_containerd_tasks(containers);
}

const struct container *containers_around(struct containers *containers, pid_t pid)
{
    u64 namespace = process_mount_namespace(pid);

    /* Process 1 is outside every container, unless the tracer is in the same one. */
    if (!namespace ||
        namespace == (process_mount_namespace(1) ?: process_mount_namespace(getpid())))
        return NULL;
    containers_list(containers);

    const struct container *found = with_namespace(containers, namespace);

    if (!found)
        add_by_ancestor(containers, pid, namespace);
    return found ?: with_namespace(containers, namespace);
}

void containers_free(struct containers *containers)
{
    array_for_each (container, &containers->all)
        release(container);
    array_free(&containers->all);
}
