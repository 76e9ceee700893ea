#include "target/container_names.h"

#include "base/text.h"
#include "target/mappings.h"
#include "target/mounts.h"
#include "target/process.h"

#include <jansson.h>
#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

#define MAX_STATE_SIZE (16 << 20)

/* While a container starts, processes of runc stand between it and the shim. */
#define MAX_STEPS_TO_SHIM 4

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
    SCOPED char *path = alloc_printf("%s/config.v2.json", folder);
    char *name = NULL;
    json_t *state = read_state(through, path);
    const char *text = json_string_value(json_object_get(state, "Name"));

    if (text && strcmp(json_string_value(json_object_get(state, "ID")) ?: "", id) == 0)
        name = alloc_text(text + (*text == '/'));
    json_decref(state);
    return name;
}

/* Docker mounts /etc/hostname from the container's folder, wherever its data is kept. */
static char *docker_name(const char *id, pid_t pid)
{
    pid_t shim = process_parent(pid);
    struct mounts inside = process_mounts(pid), outside = process_mounts(shim);
    char *folder = alloc_printf("/var/lib/docker/containers/%s", id);
    char *name = docker_name_at(shim, folder, id);

    array_for_each (file, &inside.all) {
        const char *place = strstr(file->root, id);

        array_for_each (disk, &outside.all) {
            size_t skipped = strcmp(disk->root, "/") ? strlen(disk->root) : 0;

            if (name || !place || disk->device != file->device ||
                !text_starts_with(file->root, disk->root) || file->root + skipped > place)
                continue;
            free(folder);
            folder = alloc_printf("%s%.*s%s", disk->point, (int)(place - file->root - skipped),
                                  file->root + skipped, id);
            name = docker_name_at(shim, folder, id);
        }
    }
    free(folder);
    mounts_free(&inside);
    mounts_free(&outside);
    return name;
}

/* conmon's arguments miss a later rename, so this reads Podman's store, two folders above the
 * bundle. */
static char *podman_name(pid_t monitor, const char *bundle, const char *id)
{
    SCOPED char *path = alloc_printf("%s/../../containers.json", bundle);
    char *name = NULL;
    json_t *state = read_state(monitor, path);

    for (size_t i = 0; i < json_array_size(state) && !name; i++) {
        const json_t *entry = json_array_get(state, i);
        const char *first = json_string_value(json_array_get(json_object_get(entry, "names"), 0));

        if (first && strcmp(json_string_value(json_object_get(entry, "id")) ?: "", id) == 0)
            name = alloc_text(first);
    }
    json_decref(state);
    return name;
}

static const char *argument_after(const struct buffer *arguments, const char *flag)
{
    for (EACH_STRING(word, arguments))
        if (strcmp(word, flag) == 0 && word + strlen(word) + 1 < arguments->data + arguments->size)
            return word + strlen(word) + 1;
    return NULL;
}

/* Empty unless it is conmon. */
static struct buffer monitor_arguments(pid_t pid)
{
    struct buffer arguments = {0};
    char name[COMM_SIZE];

    process_name(pid, name);
    if (strcmp(name, "conmon") == 0)
        process_read_entry(&arguments, pid, "cmdline");
    buffer_text(&arguments);
    return arguments;
}

static char *copy_if_any(const char *text)
{
    return text && *text ? alloc_text(text) : NULL;
}

char *container_id_from_monitor(pid_t parent)
{
    SCOPED struct buffer arguments = monitor_arguments(parent);

    return copy_if_any(argument_after(&arguments, "-c"));
}

static char *name_from_monitor(const char *id, pid_t parent)
{
    SCOPED struct buffer arguments = monitor_arguments(parent);

    if (!arguments.size)
        return NULL;
    return podman_name(parent, argument_after(&arguments, "-b") ?: "", id)
               ?: copy_if_any(argument_after(&arguments, "-n"));
}

bool process_is_containerd_shim(pid_t pid)
{
    char name[COMM_SIZE];

    process_name(pid, name);
    return strcmp(name, "containerd-shim") == 0;
}

static char *annotation(const json_t *bundle, const char *key)
{
    return copy_if_any(
        json_string_value(json_object_get(json_object_get(bundle, "annotations"), key)));
}

/* A shim works in the bundle of its pod's sandbox, and the other bundles lie beside that. */
static struct origin kubernetes_names(const char *id, pid_t shim)
{
    char link[PROC_PATH_SIZE], folder[PATH_MAX] = "";
    struct origin names = {0};

    for (int step = 0; !process_is_containerd_shim(shim); step++) {
        if (step == MAX_STEPS_TO_SHIM)
            return names;
        shim = process_parent(shim);
    }
    if (readlink(proc_path(link, shim, "cwd"), folder, sizeof(folder) - 1) < 0)
        return names;

    SCOPED char *path = alloc_printf("%s/../%s/config.json", folder, id);
    json_t *bundle = read_state(shim, path);

    names.of[ORIGIN_CONTAINER] = annotation(bundle, "io.kubernetes.cri.container-name");
    names.of[ORIGIN_NAMESPACE] = annotation(bundle, "io.kubernetes.cri.sandbox-namespace");
    if (names.of[ORIGIN_NAMESPACE])
        names.of[ORIGIN_POD] = annotation(bundle, "io.kubernetes.cri.sandbox-name");
    json_decref(bundle);
    return names;
}

struct origin container_names(const char *id, pid_t pid)
{
    pid_t parent = process_parent(pid);
    int shown = strlen(id) == CONTAINER_ID_LENGTH ? SHORT_ID_LENGTH : CONTAINER_ID_LENGTH;
    struct origin names = kubernetes_names(id, parent);
    char **name = &names.of[ORIGIN_CONTAINER];

    *name = *name ?: name_from_monitor(id, parent);
    *name = *name ?: docker_name(id, pid);
    *name = *name ?: alloc_printf("%.*s", shown, id);
    return names;
}
