/* The calls' part in a recording in periods. See stack/sweep.h. */
#include "event/calls/calls.h"

#include "kernel/sweep.h"
#include "kernel/uprobes.h"

/* With its callers. */
static void need_path(void *context, u64 key)
{
    struct calls *calls = context;

    for (struct reported_path *reported;
         (reported = table_get(&calls->reported_paths, &key, sizeof(key))) && !reported->is_needed;
         key = reported->path.parent)
        reported->is_needed = true;
}

static void need_path_if_in_use(void *context, u64 key, const void *value)
{
    struct calls *calls = context;
    const struct call_path *path = value;
    const struct reported_path *reported = table_get(&calls->reported_paths, &key, sizeof(key));

    if (reported && reported->path.calls == path->calls &&
        reported->path.self_ns == path->self_ns &&
        !kernel_bank_is_active(event_model(&calls->event)->kernel, path->stack))
        return;
    need_path(calls, key);
    need_path(calls, path->parent);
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
void calls_sweep_paths(void *self, struct sweep *sweep)
{
    struct calls *calls = self;

    (void)sweep;
    kernel_each_open_call_word(event_model(&calls->event)->kernel, need_path, calls);
    kernel_each_call_path(event_model(&calls->event)->kernel, need_path_if_in_use, calls);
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
    kernel_forget_call_times(event_model(&calls->event)->kernel, *(const u64 *)key);
    return false;
}

void calls_sweep_functions(void *self)
{
    struct calls *calls = self;

    for (EACH_ID(id, &calls->reported_calls))
        ((struct reported_calls *)table_value(&calls->reported_calls, id))->has_path = false;
    for (EACH_ID(id, &calls->reported_paths)) {
        const struct reported_path *reported = table_value(&calls->reported_paths, id);

        reported_calls_of(calls, reported->path.function)->has_path = true;
    }
    table_sweep(&calls->reported_calls, keep_reported_calls, calls);
}
