/* The calls' part in a recording in periods. See stack/sweep.h. */
#include "event/calls/calls.h"

#include "kernel/sweep.h"

/* Marks a path and its callers as needed. */
static void need_path(void *context, u64 key)
{
    struct calls *calls = context;

    for (struct reported_path *reported;
         (reported = table_get(&calls->reported_paths, &key, sizeof(key))) && !reported->is_needed;
         key = reported->path.parent)
        reported->is_needed = true;
}

static bool need_path_if_in_use(void *context, const void *key, const void *value)
{
    struct calls *calls = context;
    const struct call_path *path = value;
    const struct reported_path *reported = table_get(&calls->reported_paths, key, sizeof(u64));

    if (reported && reported->path.calls == path->calls &&
        reported->path.self_ns == path->self_ns &&
        !kernel_bank_is_active(event_model(&calls->event)->kernel, path->stack))
        return false;
    need_path(calls, *(const u64 *)key);
    need_path(calls, path->parent);
    return false;
}

static bool keep_reported_path(void *kernel, const void *key, void *value)
{
    struct reported_path *reported = value;
    bool is_needed = reported->is_needed;

    reported->is_needed = false;
    if (!is_needed)
        kernel_remove_entry(kernel, "call_paths", key);
    return is_needed;
}

/* No call begins in the idle bank, so a path there that has no open call will not change again. */
void calls_sweep_paths(void *self, struct sweep *sweep)
{
    struct calls *calls = self;

    (void)sweep;
    kernel_each_word(event_model(&calls->event)->kernel, "shadow_chunks", need_path, calls);
    kernel_each_entry(event_model(&calls->event)->kernel, "call_paths", need_path_if_in_use, calls);
    table_sweep(&calls->reported_paths, keep_reported_path, event_model(&calls->event)->kernel);
}

static bool keep_reported_calls(void *context, const void *key, void *value)
{
    struct calls *calls = context;
    struct reported_calls *reported = value;

    /* A function whose name was lost has no key to go by. */
    if (reported->has_path ||
        functions_find(&event_model(&calls->event)->functions, *(const u64 *)key))
        return true;
    kernel_remove_entry(event_model(&calls->event)->kernel, "call_times", key);
    return false;
}

void calls_sweep_functions(void *self)
{
    struct calls *calls = self;

    for (EACH_ID(id, &calls->reported_calls))
        ((struct reported_calls *)table_value(&calls->reported_calls, id))->has_path = false;
    table_for_each (const struct reported_path, reported, &calls->reported_paths)
        reported_calls_of(calls, reported->path.function)->has_path = true;
    table_sweep(&calls->reported_calls, keep_reported_calls, calls);
}
