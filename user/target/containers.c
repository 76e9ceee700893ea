#include "target/containers.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "target/mounts.h"
#include "target/mappings.h"

#include <glob.h>
#include <jansson.h>
#include <sys/stat.h>
#include <unistd.h>

#define ID_LENGTH 64
#define SHORT_ID_LENGTH 12
#define MAX_STATE_SIZE (16 << 20)
#define MAX_CANDIDATES 20
#define RELIST_AFTER_NS (250 * NS_PER_MS)
#define CONTAINERD_TASKS "/run/containerd/io.containerd.runtime.v2.task/*/*/init.pid"

/* Through one of the engine's processes, which sees its files wherever the tracer runs. */
static json_t *read_state(pid_t through, const char *path)
{
    int fd = reopen_regular_file(process_find_path(through, path));
    struct stat status;
    json_t *state = fd >= 0 && !fstat(fd, &status) && status.st_size <= MAX_STATE_SIZE
                        ? json_loadfd(fd, 0, NULL)
                        : NULL;

    if (fd >= 0)
        close(fd);
    return state;
}

static char *docker_name_at(pid_t through, const char *folder, const char *id)
{
    char *path = alloc_printf("%s/config.v2.json", folder), *name = NULL;
    json_t *state = read_state(through, path);
    const char *text = json_string_value(json_object_get(state, "Name"));

    if (text && strcmp(json_string_value(json_object_get(state, "ID")) ?: "", id) == 0)
        name = alloc_text(text + (*text == '/'));
    json_decref(state);
    free(path);
    return name;
}

/* Docker mounts /etc/hostname from the container's folder, wherever its data is kept. */
static char *docker_name(const struct container *container)
{
    pid_t shim = (pid_t)process_stat_field(container->pid, STAT_PARENT);
    struct mounts inside = process_mounts(container->pid), outside = process_mounts(shim);
    char *folder = alloc_printf("/var/lib/docker/containers/%s", container->id);
    char *name = docker_name_at(shim, folder, container->id);

    array_for_each (file, &inside.all) {
        const char *id = strstr(file->root, container->id);

        array_for_each (disk, &outside.all) {
            size_t skipped = strcmp(disk->root, "/") ? strlen(disk->root) : 0;

            if (name || !id || disk->device != file->device ||
                !text_starts_with(file->root, disk->root) || file->root + skipped > id)
                continue;
            free(folder);
            folder = alloc_printf("%s%.*s%s", disk->point, (int)(id - file->root - skipped),
                                  file->root + skipped, container->id);
            name = docker_name_at(shim, folder, container->id);
        }
    }
    free(folder);
    mounts_free(&inside);
    mounts_free(&outside);
    return name;
}

/* conmon has the name that it started with. The store, two folders above the bundle, has today's.
 */
static char *podman_name(pid_t monitor, const char *bundle, const char *id)
{
    char *path = alloc_printf("%s/../../containers.json", bundle), *name = NULL;
    json_t *state = read_state(monitor, path);

    for (size_t i = 0; i < json_array_size(state) && !name; i++) {
        const json_t *entry = json_array_get(state, i);
        const char *first = json_string_value(json_array_get(json_object_get(entry, "names"), 0));

        if (first && strcmp(json_string_value(json_object_get(entry, "id")) ?: "", id) == 0)
            name = alloc_text(first);
    }
    json_decref(state);
    free(path);
    return name;
}

/* Takes `name`, which may be null. Of two processes with one id, the older is the first. */
static void add(struct containers *containers, const char *id, char *name, pid_t pid)
{
    u64 namespace = process_mount_namespace(pid);
    struct container *found = NULL;

    /* The engine's own helpers, and a container that is still being set up. */
    if (!namespace ||
        namespace == process_mount_namespace((pid_t)process_stat_field(pid, STAT_PARENT))) {
        free(name);
        return;
    }
    array_for_each (known, &containers->all)
        found = strcmp(known->id, id) == 0 ? known : found;
    if (!found) {
        array_push(&containers->all, {alloc_text(id), NULL, pid, namespace});
        found = &containers->all.items[containers->all.count - 1];
    }
    if (process_stat_field(pid, STAT_START_TIME) <
        process_stat_field(found->pid, STAT_START_TIME)) {
        found->pid = pid;
        found->mount_namespace = namespace;
    }
    if (found->name)
        free(name);
    else
        found->name = name;
}

/* Each engine puts the id in the name of a cgroup: docker-ID.scope, /docker/ID, crio-ID.scope. */
static void add_by_cgroup(struct containers *containers, pid_t pid)
{
    SCOPED struct buffer cgroups = {0};
    char *found = NULL;

    process_read_entry(&cgroups, pid, "cgroup");
    for (char *at = buffer_text(&cgroups); *at && !(found && *at == '\n');) {
        size_t length = strspn(at, "0123456789abcdef");

        found = length == ID_LENGTH ? at : found;
        at += length ?: 1;
    }
    if (found && !strstr(cgroups.data, "conmon-")) {
        found[ID_LENGTH] = '\0';
        add(containers, found, NULL, pid);
    }
}

static const char *argument_after(const struct buffer *arguments, const char *flag)
{
    for (const char *word = arguments->data; word < arguments->data + arguments->size;
         word += strlen(word) + 1)
        if (strcmp(word, flag) == 0 && word + strlen(word) + 1 < arguments->data + arguments->size)
            return word + strlen(word) + 1;
    return NULL;
}

/* Podman and CRI-O run each under conmon. A rootless one may have no cgroup of its own. */
static void add_by_monitor(struct containers *containers, pid_t pid)
{
    pid_t parent = (pid_t)process_stat_field(pid, STAT_PARENT);
    SCOPED struct buffer arguments = {0};
    char name[COMM_SIZE];

    process_name(parent, name);
    if (strcmp(name, "conmon") != 0)
        return;
    process_read_entry(&arguments, parent, "cmdline");
    buffer_text(&arguments);

    const char *id = argument_after(&arguments, "-c"), *given = argument_after(&arguments, "-n");

    if (id && *id)
        add(containers, id,
            podman_name(parent, argument_after(&arguments, "-b") ?: "", id)
                ?: given ? alloc_text(given)
                         : NULL,
            pid);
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
        add(containers, text_base_name(files.gl_pathv[i]), NULL,
            (pid_t)strtol(buffer_text(&pid), NULL, 10));
    }
    globfree(&files);
}

static void forget(struct containers *containers)
{
    array_for_each (container, &containers->all) {
        free(container->id);
        free(container->name);
    }
    array_free(&containers->all);
}

static void list(struct containers *containers)
{
    SCOPED struct pids machine = pids_in_folder("/proc");

    forget(containers);
    array_for_each (pid, &machine.all) {
        add_by_cgroup(containers, *pid);
        add_by_monitor(containers, *pid);
    }
    add_containerd_tasks(containers);
    array_for_each (container, &containers->all)
        container->name = container->name ?: docker_name(container) ?: alloc_printf("%.*s", strlen(container->id) == ID_LENGTH ? SHORT_ID_LENGTH : ID_LENGTH, container->id);
    containers->listed_at = now_ns();
}

/* 2 for a whole name or id, 1 for the start of an id. */
static int closeness(const struct container *container, const char *wanted)
{
    if (strcmp(container->name, wanted) == 0 || strcmp(container->id, wanted) == 0)
        return 2;
    return text_starts_with(container->id, wanted);
}

const struct container *containers_find(struct containers *containers, const char *wanted)
{
    const struct container *found = NULL;
    SCOPED struct buffer candidates = {0};
    size_t count = 0;
    int best = 0;

    /* Kubernetes writes containerd://ID. */
    wanted = strstr(wanted, "://") ? strstr(wanted, "://") + 3 : wanted + (*wanted == '/');
    list(containers);
    array_for_each (container, &containers->all)
        best = MAX(best, closeness(container, wanted));
    array_for_each (container, &containers->all) {
        if (closeness(container, wanted) != best)
            continue;
        found = container;
        if (count++ < MAX_CANDIDATES)
            buffer_printf(&candidates, "%s%s (%.*s)", count > 1 ? ", " : "", container->name,
                          SHORT_ID_LENGTH, container->id);
    }
    if (count > MAX_CANDIDATES)
        buffer_printf(&candidates, " and %zu more", count - MAX_CANDIDATES);
    if (!count)
        log_error("there is no container '%s', and none can be seen running; check with `docker "
                  "ps`, run the tracer with sudo on the host, or use -p PID --children",
                  wanted);
    else if (!best || count > 1)
        log_error(best ? "'%s' could be several containers; give the id of one of %s"
                       : "no running container is '%s'; give one of %s",
                  wanted, buffer_text(&candidates));
    return best && count == 1 ? found : NULL;
}

static const struct container *with_namespace(const struct containers *containers, u64 namespace)
{
    /* The number of a namespace that has gone is given to the next. */
    array_for_each (container, &containers->all)
        if (container->mount_namespace == namespace &&
            process_mount_namespace(container->pid) == namespace)
            return container;
    return NULL;
}

const char *containers_name_for(struct containers *containers, pid_t pid)
{
    u64 namespace = process_mount_namespace(pid);
    const struct container *found = with_namespace(containers, namespace);

    if (!found && namespace && namespace != process_mount_namespace(getpid()) &&
        now_ns() - containers->listed_at > RELIST_AFTER_NS) {
        list(containers);
        found = with_namespace(containers, namespace);
    }
    return found
               ? table_key(&containers->names,
                           table_intern(&containers->names, found->name, strlen(found->name), NULL),
                           NULL)
               : NULL;
}

void containers_free(struct containers *containers)
{
    forget(containers);
    table_free(&containers->names);
}
