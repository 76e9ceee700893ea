#include "target/pods.h"

#include "base/log.h"

static char *full_name(const struct container *container)
{
    return alloc_printf("%s/%s", container->origin.of[ORIGIN_NAMESPACE],
                        container->origin.of[ORIGIN_POD]);
}

/* If `wanted` is null, every container of a pod fits. */
static bool fits(const struct container *container, const char *wanted)
{
    if (!container->origin.of[ORIGIN_POD])
        return false;

    SCOPED char *name = full_name(container);

    return !wanted || !strcmp(wanted, name) || !strcmp(wanted, container->origin.of[ORIGIN_POD]);
}

static struct name_list list_pods(const struct containers *containers, const char *wanted)
{
    SCOPED_TABLE struct table seen = {0};
    struct name_list pods = {0};

    array_for_each (container, &containers->all) {
        SCOPED char *name = fits(container, wanted) ? full_name(container) : NULL;
        bool is_new = false;

        if (name)
            table_intern(&seen, name, strlen(name), &is_new);
        if (is_new)
            name_list_add(&pods, name);
    }
    return pods;
}

static bool is_just_one(const struct containers *containers, const char *wanted)
{
    SCOPED struct name_list fitting = list_pods(containers, wanted);
    SCOPED struct name_list all = list_pods(containers, NULL);

    if (!all.count)
        log_error("there is no pod '%s', and none can be seen running under containerd; run the "
                  "tracer with sudo on the pod's node, or give its folder to --cgroup",
                  wanted);
    else if (!fitting.count)
        log_error("no pod on this node is '%s'; give one of %s", wanted, name_list_text(&all));
    else if (fitting.count > 1)
        log_error("'%s' could be several pods; give one of %s", wanted, name_list_text(&fitting));
    return fitting.count == 1;
}

bool pods_find(struct containers *containers, const char *wanted, struct cgroups *cgroups,
               struct origin *found)
{
    containers_list(containers);
    if (!is_just_one(containers, wanted))
        return false;
    /* While a pod replaces one of the same name, both are taken. */
    array_for_each (container, &containers->all) {
        if (!fits(container, wanted))
            continue;

        SCOPED char *folder = cgroup_of_pod(container->id);

        if (!folder || !cgroups_add(cgroups, folder))
            continue;
        origin_fill(
            found, &(struct origin){{[ORIGIN_POD] = container->origin.of[ORIGIN_POD],
                                     [ORIGIN_NAMESPACE] = container->origin.of[ORIGIN_NAMESPACE]}});
    }
    if (!found->of[ORIGIN_POD])
        log_error("pod '%s' has no cgroup of its own; name its containers with -c", wanted);
    return found->of[ORIGIN_POD];
}
