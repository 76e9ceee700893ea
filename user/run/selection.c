#include "run/selection.h"

#include "base/log.h"
#include "target/pods.h"

/* A container is the processes in its mount namespace, and their descendants. Unlike a cgroup, each
 * has one, also a rootless one. It ends with its first process. */
static bool add_container(struct selection *selection, struct containers *running,
                          const char *wanted, struct origin *origin)
{
    const struct container *found = containers_find(running, wanted);

    if (!found)
        return false;
    origin_fill(origin, &found->origin);
    array_for_each (known, &selection->containers)
        if (known->pid == found->pid)
            return true;
    array_push(&selection->containers, {found->pid, found->mount_namespace});
    return true;
}

static bool add(struct selection *selection, struct containers *running, enum target_kind kind,
                const char *wanted, struct origin *origin)
{
    if (kind == TARGET_CONTAINERS)
        return add_container(selection, running, wanted, origin);
    if (kind == TARGET_PODS)
        return pods_find(running, wanted, &selection->cgroups, origin);
    return kind != TARGET_CGROUPS || cgroups_add(&selection->cgroups, wanted);
}

bool selection_open(struct selection *selection, const struct run_config *config)
{
    static const enum member_test tests[] = {[TARGET_CONTAINERS] = MEMBER_BY_MOUNT_NAMESPACE,
                                             [TARGET_CGROUPS] = MEMBER_BY_CGROUP,
                                             [TARGET_PODS] = MEMBER_BY_CGROUP,
                                             [TARGET_NAMES] = MEMBER_BY_NAME,
                                             [TARGET_MACHINE] = MEMBER_ALWAYS};
    struct containers running = {0};
    struct buffer title = {0};
    bool is_found = true;

    for (size_t i = 0; i < config->target_names.all.count && is_found; i++) {
        const char *wanted = config->target_names.all.items[i];
        struct origin origin = {0};

        is_found = add(selection, &running, config->target_kind, wanted, &origin);
        buffer_printf(&title, "%s%s", i ? ", " : "", origin.of[ORIGIN_CONTAINER] ?: wanted);
        if (config->target_names.all.count == 1)
            origin_fill(&selection->origin, &origin);
        origin_free(&origin);
    }
    containers_free(&running);
    if (config->target_kind == TARGET_MACHINE)
        buffer_add_text(&title, process_own_pid_namespace() ? "the tracer's PID namespace"
                                                            : "the whole machine");
    if (config->target_kind == TARGET_MACHINE && process_own_pid_namespace())
        log_warning("--all sees only the tracer's own PID namespace; for the whole machine, give "
                    "it the host's, with --pid=host or hostPID");
    selection->title = buffer_text(&title);
    selection->names = &config->target_names;
    selection->membership =
        (struct membership){tests[config->target_kind], selection->cgroups.hierarchy,
                            config->follows_children ? PROCESS_FOLLOW_CHILDREN : 0};
    return is_found;
}

bool selection_apply(const struct selection *selection, struct model *model)
{
    enum member_test test = selection->membership.test;
    int error = 0;

    model->target_name = selection->title;
    model->is_machine = test == MEMBER_ALWAYS;
    model->skips_unreadable = test == MEMBER_ALWAYS || test == MEMBER_BY_NAME;
    model->overhead.cpu.leaves_out_children =
        test == MEMBER_BY_NAME && !selection->membership.process_flags;
    origin_fill(&model->processes.shared_origin, &selection->origin);
    array_for_each (container, &selection->containers)
        error = error ?: kernel_add_member_id(model->kernel, container->mount_namespace);
    array_for_each (cgroup, &selection->cgroups.all)
        error = error ?: kernel_add_member_id(model->kernel, cgroup->id);
    for (size_t i = 0; test == MEMBER_BY_NAME && i < selection->names->all.count; i++)
        error = error ?: kernel_add_member_name(model->kernel, selection->names->all.items[i]);
    if (error)
        log_error("cannot tell the kernel of the targets: %s; name at most %d", strerror(-error),
                  MAX_TARGET_NAMES);
    kernel_set_membership(model->kernel, &selection->membership);
    return !error;
}

static bool is_member(const struct selection *selection, pid_t pid)
{
    enum member_test test = selection->membership.test;
    u64 namespace = test == MEMBER_BY_MOUNT_NAMESPACE ? process_mount_namespace(pid) : 0;

    array_for_each (container, &selection->containers)
        if (container->mount_namespace == namespace)
            return true;
    if (test == MEMBER_BY_NAME)
        return process_has_name(pid, selection->names->all.items, selection->names->all.count);
    return test == MEMBER_ALWAYS;
}

void selection_list(const struct selection *selection, struct pids *members)
{
    array_for_each (cgroup, &selection->cgroups.all)
        members_add_cgroup(members, cgroup->folder);
    if (!selection->title || selection->cgroups.all.count)
        return;

    SCOPED struct pids machine = pids_in_folder("/proc");

    array_for_each (pid, &machine.all)
        if (is_member(selection, *pid))
            array_push(&members->all, *pid);
}

void selection_end_container(struct selection *selection, struct kernel *kernel, pid_t first)
{
    array_for_each (container, &selection->containers)
        if (container->pid == first)
            kernel_remove_entry(kernel, "member_ids", &container->mount_namespace);
    array_keep_if(&selection->containers, container, container->pid != first);
}

void selection_close(struct selection *selection)
{
    array_free(&selection->containers);
    cgroups_free(&selection->cgroups);
    origin_free(&selection->origin);
    free(selection->title);
}
