#include "event/calls/calls.h"

#include "base/log.h"
#include "event/time_axis.h"
#include "kernel/sweep.h"

#define SHOWN_CALLS 50

enum sample_type {
    CALLS,
    ELAPSED,
};

struct function_sum {
    struct function_calls row;
    u32 counted_until; /* the paths whose time `row.total_ns` already has */
};

static bool keep_path(void *paths, const void *key, const void *value)
{
    memcpy(table_put(paths, key, sizeof(u64), NULL), value, sizeof(struct call_path));
    return false;
}

static const struct call_path *parent_of(const struct calls *calls, const struct call_path *path)
{
    return table_get(&calls->paths, &path->parent, sizeof(path->parent));
}

static struct function_sum *sum_of(struct calls *calls, u64 function)
{
    struct function_sum *sum = table_put(&calls->by_function, &function, sizeof(function), NULL);

    sum->row.function =
        sum->row.function ?: functions_find(&event_model(&calls->event)->functions, function);
    return sum;
}

/* A script call's callers are its parents, down to a native call, whose stack was taken whole. */
static u32 stack_of_path(struct calls *calls, const struct call_path *path)
{
    struct engine *engine = calls->event.shared->engine;
    u64 functions[MAX_SCRIPT_FRAMES];
    size_t count = 0;

    for (; path && count < MAX_SCRIPT_FRAMES; path = parent_of(calls, path)) {
        u32 base = engine_find_trace(engine, key_without_bank(path->stack));
        const struct function *function = functions_find(&engine->model->functions, path->function);

        if (base != TABLE_NONE)
            return stacks_extend(&engine->stacks, functions, count,
                                 traces_get(&engine->traces, base).stack, WALK_COMPLETE);
        functions[count++] = path->function;
        if (function && function->is_native) {
            calls->without_stack += count == 1 ? path->calls : 0;
            return stacks_extend(&engine->stacks, functions, count, TABLE_NONE, WALK_UNREADABLE);
        }
    }
    return stacks_extend(&engine->stacks, functions, count, TABLE_NONE,
                         path ? WALK_TRUNCATED : WALK_COMPLETE);
}

static u32 trace_of_path(struct calls *calls, const struct call_path *path)
{
    struct engine *engine = calls->event.shared->engine;

    return traces_add(&engine->traces,
                      (struct trace){threads_get(&engine->model->threads, &path->thread, NULL)->id,
                                     engine_labels(engine, path->context, path->phase),
                                     stack_of_path(calls, path)});
}

static void add_to_sums(struct calls *calls, const struct call_path *path)
{
    u64 *sums = event_sums(&calls->event, trace_of_path(calls, path));

    sums[CALLS] += path->calls;
    sums[ELAPSED] += path->self_ns;
}

static void add_path(struct calls *calls, u32 id)
{
    const struct call_path *path = table_value(&calls->paths, id), *caller = path;
    struct function_calls *row = &sum_of(calls, path->function)->row;

    add_to_sums(calls, path);
    row->calls += path->calls;
    row->self_ns += path->self_ns;
    for (int depth = 0; caller && depth < MAX_SHADOW_DEPTH;
         caller = parent_of(calls, caller), depth++) {
        struct function_sum *sum = sum_of(calls, caller->function);

        sum->row.total_ns += sum->counted_until <= id ? path->self_ns : 0;
        sum->counted_until = id + 1;
    }
}

static u64 percentile(const struct call_times *times, u64 percent)
{
    u64 wanted = (times->calls * percent + 99) / 100, seen = 0, bucket = 0;

    while (bucket + 1 < DURATION_BUCKETS && (seen += times->buckets[bucket]) < wanted)
        bucket++;
    return MIN(duration_of_bucket(bucket), times->max_ns);
}

/* For calls whose path found no room in the kernel: only their function is known. */
static void add_without_path(struct calls *calls, u64 function, u64 count)
{
    struct engine *engine = calls->event.shared->engine;
    struct trace trace = {TABLE_NONE, NO_LABELS,
                          stacks_extend(&engine->stacks, &function, 1, TABLE_NONE, WALK_TRUNCATED)};

    event_sums(&calls->event, traces_add(&engine->traces, trace))[CALLS] += count;
    calls->without_stack += count;
}

static bool add_times(void *context, const void *key, const void *value)
{
    struct calls *calls = context;
    const struct call_times *times = value;
    u64 function = *(const u64 *)key;
    struct function_calls *row = &sum_of(calls, function)->row;

    row->p50_ns = percentile(times, 50);
    row->p99_ns = percentile(times, 99);
    row->max_ns = times->max_ns;
    if (times->calls <= row->calls)
        return false;
    add_without_path(calls, function, times->calls - row->calls);
    row->calls = times->calls;
    return false;
}

static int by_total(const void *left, const void *right)
{
    const struct function_calls *a = left, *b = right;

    return ORDER(b->total_ns, a->total_ns) ?: ORDER(b->calls, a->calls);
}

static bool note_ended(void *calls, const void *key, const void *times)
{
    reported_calls_of(calls, *(const u64 *)key)->ended = ((const struct call_times *)times)->calls;
    return false;
}

static void add_new_part(struct calls *calls, u32 id)
{
    const struct call_path *path = table_value(&calls->paths, id);
    struct call_path added = *path;

    if (!path->calls) /* BPF is still filling it in */
        return;

    struct reported_path *reported =
        table_put(&calls->reported_paths, table_key(&calls->paths, id, NULL), sizeof(u64), NULL);

    added.calls -= reported->path.calls;
    added.self_ns -= reported->path.self_ns;
    reported->path = *path;
    reported_calls_of(calls, path->function)->counted += added.calls;
    /* Looking the thread up makes the next sweep keep it. */
    threads_get(&event_model(&calls->event)->threads, &path->thread, NULL);
    if (added.calls || added.self_ns)
        add_to_sums(calls, &added);
}

/* A path can be made after the listing has passed its place, and its child before. */
static void fetch_parents(struct calls *calls)
{
    table_for_each (const struct call_path, path, &calls->paths) {
        struct call_path parent;

        if (path->parent && !parent_of(calls, path) &&
            kernel_find_entry(event_model(&calls->event)->kernel, "call_paths", &path->parent,
                              &parent))
            keep_path(&calls->paths, &path->parent, &parent);
    }
}

/* Calls go on meanwhile. A call begins before it ends, and its names are sent before it begins, so
 * the three are read in the opposite order: the names come with the drain after this. */
static void fetch_period(void *self)
{
    struct calls *calls = self;

    if (!calls->event.shared->settings->has_periods)
        return;
    kernel_each_entry(event_model(self)->kernel, "call_times", note_ended, calls);
    kernel_each_entry(event_model(self)->kernel, "call_paths", keep_path, &calls->paths);
    fetch_parents(calls);
}

static void read_period(struct calls *calls)
{
    /* The calls that were open when recording stopped have been ended since. */
    if (calls->event.shared->period.is_last)
        fetch_period(calls);
    for (EACH_ID(id, &calls->paths))
        add_new_part(calls, id);
    for (EACH_ID(id, &calls->reported_calls)) {
        struct reported_calls *reported = table_value(&calls->reported_calls, id);

        if (reported->ended > reported->counted)
            add_without_path(calls, *(const u64 *)table_key(&calls->reported_calls, id, NULL),
                             reported->ended - reported->counted);
        reported->counted = MAX(reported->counted, reported->ended);
    }
}

static void read_whole_recording(struct calls *calls)
{
    kernel_each_entry(event_model(&calls->event)->kernel, "call_paths", keep_path, &calls->paths);
    for (EACH_ID(id, &calls->paths))
        add_path(calls, id);
    kernel_each_entry(event_model(&calls->event)->kernel, "call_times", add_times, calls);
    for (EACH_ID(id, &calls->by_function))
        array_push(&calls->rows,
                   ((struct function_sum *)table_value(&calls->by_function, id))->row);
    array_sort(&calls->rows, by_total);
}

static void find_traces_of_moments(struct calls *calls)
{
    SCOPED_TABLE struct table traces = TABLE_OF(u32);
    u64 without_stack = calls->without_stack;

    array_for_each (moment, &calls->event.moments.all) {
        const struct call_path *path = table_get(&calls->paths, &moment->key, sizeof(moment->key));
        bool is_new;
        u32 *trace = table_put(&traces, &moment->key, sizeof(moment->key), &is_new);

        if (is_new)
            *trace = path ? trace_of_path(calls, path) : TABLE_NONE;
        moment->what = *trace;
    }
    calls->without_stack = without_stack; /* the sums have counted them */
}

static void on_record(void *self, enum record_type type, const void *record, size_t size)
{
    (void)size;
    time_axis_take_record(self, SLICE_CALL, type, record);
}

static void read_calls(void *self)
{
    struct calls *calls = self;

    if (calls->event.shared->period.is_snapshot)
        return;
    (calls->event.shared->settings->has_periods ? read_period : read_whole_recording)(calls);
    find_traces_of_moments(calls);
    table_free(&calls->paths);
    table_free(&calls->by_function);
}

static void add_notes(void *self, struct shared_notes *shared)
{
    notes_count(&shared->of_probes, ((struct calls *)self)->without_stack, "call",
                "counted without a stack");
    time_axis_note_losses(self, SLICE_CALL);
}

static void print_tables(const void *self)
{
    const struct calls *calls = self;
    struct short_text coverage = event_coverage(self);

    log_plain("%s", "");
    log_plain("%13s %10s %10s %10s %10s %10s  function%s%s%s", "calls", "total", "self", "p50",
              "p99", "max", *coverage.text ? "," : "", coverage.text,
              probe_totals_are_partial(&calls->event.shared->period.probes) ? " (partial counts)"
                                                                            : "");
    for (size_t i = 0; i < calls->rows.count; i++) {
        const struct function_calls *row = &calls->rows.items[i];

        if (i < SHOWN_CALLS || (row->function && row->function->is_native))
            log_plain("%13s %10s %10s %10s %10s %10s  %s", units_count(row->calls).text,
                      units_duration(row->total_ns).text, units_duration(row->self_ns).text,
                      units_duration(row->p50_ns).text, units_duration(row->p99_ns).text,
                      units_duration(row->max_ns).text,
                      row->function ? row->function->name : "[unknown function]");
    }
    if (calls->rows.count > SHOWN_CALLS)
        log_plain("  the profile has all %zu functions", calls->rows.count);
    if (!calls->rows.count)
        log_plain("%13d  no probed function was called", 0);
}

static void require(struct features *features)
{
    features->count_calls = true;
}

static void open_calls(void *self)
{
    struct calls *calls = self;

    calls->paths = TABLE_OF(struct call_path);
    calls->by_function = TABLE_OF(struct function_sum);
    calls->reported_paths = TABLE_OF(struct reported_path);
    calls->reported_calls = TABLE_OF(struct reported_calls);
}

static void close_calls(void *self)
{
    struct calls *calls = self;

    array_free(&calls->rows);
    table_free(&calls->reported_paths);
    table_free(&calls->reported_calls);
}

const struct event_ops calls_event = {
    .name = "calls",
    .size = sizeof(struct calls),
    .types = {[CALLS] = {"calls", "count"}, [ELAPSED] = {"elapsed", "nanoseconds"}},
    .default_type = ELAPSED,
    .time_axis = AXIS_OF_CALLS,
    .cost.source = COST_PROBES,
    .require = require,
    .open = open_calls,
    .subscription = {.on_record = on_record,
                     .mark_in_use = calls_sweep_paths,
                     .forget_unused = calls_sweep_functions},
    .before_reading = fetch_period,
    .read = read_calls,
    .add_notes = add_notes,
    .print_tables = print_tables,
    .close = close_calls,
};
