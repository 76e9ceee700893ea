/* The calls' part in a recording in periods. See run/reclaim.c. */
#include "event/calls/reported.h"

#include "kernel/sweep.h"
#include "kernel/uprobes.h"

/* With its callers. */
static void need_path(void *context, u64 key)
{
    struct collector *collector = context;

    for (struct reported_path *reported;
         (reported = table_get(&collector->reported_paths, &key, sizeof(key))) &&
         !reported->is_needed;
         key = reported->path.parent)
        reported->is_needed = true;
}

static void need_path_if_in_use(void *context, u64 key, const void *value)
{
    struct collector *collector = context;
    const struct call_path *path = value;
    const struct reported_path *reported = table_get(&collector->reported_paths, &key, sizeof(key));

    if (reported && reported->path.calls == path->calls &&
        reported->path.self_ns == path->self_ns &&
        !kernel_bank_is_active(collector->kernel, path->stack))
        return;
    need_path(collector, key);
    need_path(collector, path->parent);
}

static bool keep_reported_path(void *kernel, const void *key, void *value)
{
    struct reported_path *reported = value;
    bool is_needed = reported->is_needed;

    reported->is_needed = false;
    if (!is_needed)
        kernel_forget_call_path(kernel, *(const u64 *)key);
    return is_needed;
}

/* No call begins in the idle bank, so a path there that has no open call will not change again. */
void calls_sweep_paths(struct collector *collector)
{
    if (!collector->memory.features.count_calls)
        return;
    kernel_each_open_call_word(collector->kernel, need_path, collector);
    kernel_each_call_path(collector->kernel, need_path_if_in_use, collector);
    table_sweep(&collector->reported_paths, keep_reported_path, collector->kernel);
}

static bool keep_reported_calls(void *context, const void *key, void *value)
{
    struct collector *collector = context;
    struct reported_calls *calls = value;

    /* A function whose name was lost has no key to go by. */
    if (calls->has_path || functions_find(&collector->functions, *(const u64 *)key))
        return true;
    kernel_forget_call_times(collector->kernel, *(const u64 *)key);
    return false;
}

void calls_sweep_functions(struct collector *collector)
{
    for (EACH_ID(id, &collector->reported_calls))
        ((struct reported_calls *)table_value(&collector->reported_calls, id))->has_path = false;
    for (EACH_ID(id, &collector->reported_paths)) {
        const struct reported_path *reported = table_value(&collector->reported_paths, id);

        reported_calls_of(collector, reported->path.function)->has_path = true;
    }
    table_sweep(&collector->reported_calls, keep_reported_calls, collector);
}
