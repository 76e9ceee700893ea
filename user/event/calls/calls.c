#include "event/calls/calls.h"

#include "kernel/sweep.h"
#include "kernel/uprobes.h"
#include "event/calls/reported.h"

struct function_sum {
    struct function_calls row;
    u32 counted_until; /* the paths whose time `row.total_ns` already has */
};

struct call_reading {
    struct collector *collector;
    struct call_table *table;
    struct table paths;
    struct table sums;
};

static void keep_path(void *paths, u64 key, const void *value)
{
    memcpy(table_put(paths, &key, sizeof(key), NULL), value, sizeof(struct call_path));
}

static const struct call_path *parent_of(const struct call_reading *reading,
                                         const struct call_path *path)
{
    return table_get(&reading->paths, &path->parent, sizeof(path->parent));
}

static struct function_sum *sum_of(struct call_reading *reading, u64 function)
{
    struct function_sum *sum = table_put(&reading->sums, &function, sizeof(function), NULL);

    sum->row.function =
        sum->row.function ?: functions_find(&reading->collector->functions, function);
    return sum;
}

/* A script call's callers are its parents, down to a native call, whose stack was taken whole. */
static u32 intern_path(struct call_reading *reading, const struct call_path *path)
{

    struct collector *collector = reading->collector;
    struct stack_place place =
        stacks_place(&collector->stacks, threads_get(&collector->threads, &path->thread, NULL)->id,
                     path->context, path->phase);
    u64 functions[MAX_SCRIPT_FRAMES];
    size_t count = 0;

    for (; path && count < MAX_SCRIPT_FRAMES; path = parent_of(reading, path)) {
        u64 stack = key_without_bank(path->stack);
        const struct keyed_stack *base =
            table_get(&collector->stacks.by_key, &stack, sizeof(stack));
        const struct function *function = functions_find(&collector->functions, path->function);

        if (base)
            return stacks_extend(&collector->stacks, place, functions, count, base->id,
                                 WALK_COMPLETE);
        functions[count++] = path->function;
        if (function && function->is_native) {
            reading->table->without_stack += count == 1 ? path->calls : 0;
            return stacks_extend(&collector->stacks, place, functions, count, TABLE_NONE,
                                 WALK_UNREADABLE);
        }
    }
    return stacks_extend(&collector->stacks, place, functions, count, TABLE_NONE,
                         path ? WALK_TRUNCATED : WALK_COMPLETE);
}

static void add_path(struct call_reading *reading, u32 id)
{
    const struct call_path *path = table_value(&reading->paths, id), *caller = path;
    u64 *values = stacks_values(&reading->collector->stacks, intern_path(reading, path));
    struct function_calls *row = &sum_of(reading, path->function)->row;

    values[VALUE_CALLS] += path->calls;
    values[VALUE_ELAPSED] += path->self_ns;
    row->calls += path->calls;
    row->self_ns += path->self_ns;
    for (int depth = 0; caller && depth < MAX_SHADOW_DEPTH;
         caller = parent_of(reading, caller), depth++) {
        struct function_sum *sum = sum_of(reading, caller->function);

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

/* These found no room for their path, so nothing else is known of them. */
static void add_without_path(struct call_reading *reading, u64 function, u64 calls)
{
    struct stacks *stacks = &reading->collector->stacks;
    struct stack_place nowhere = {.thread = TABLE_NONE};

    stacks_values(stacks, stacks_extend(stacks, nowhere, &function, 1, TABLE_NONE,
                                        WALK_TRUNCATED))[VALUE_CALLS] += calls;
    reading->table->without_stack += calls;
}

static void add_times(void *context, u64 function, const void *value)
{
    struct call_reading *reading = context;
    const struct call_times *times = value;
    struct function_calls *row = &sum_of(reading, function)->row;

    row->p50_ns = percentile(times, 50);
    row->p99_ns = percentile(times, 99);
    row->max_ns = times->max_ns;
    if (times->calls <= row->calls)
        return;
    add_without_path(reading, function, times->calls - row->calls);
    row->calls = times->calls;
}

static int by_total(const void *left, const void *right)
{
    const struct function_calls *a = left, *b = right;

    return ORDER(b->total_ns, a->total_ns) ?: ORDER(b->calls, a->calls);
}

static void note_ended(void *collector, u64 function, const void *times)
{
    reported_calls_of(collector, function)->ended = ((const struct call_times *)times)->calls;
}

static void add_new_part(struct call_reading *reading, u32 id)
{
    struct collector *collector = reading->collector;
    const struct call_path *path = table_value(&reading->paths, id);
    struct call_path added = *path;

    if (!path->calls) /* BPF is still filling it in */
        return;

    struct reported_path *reported = table_put(
        &collector->reported_paths, table_key(&reading->paths, id, NULL), sizeof(u64), NULL);

    added.calls -= reported->path.calls;
    added.self_ns -= reported->path.self_ns;
    reported->path = *path;
    reported_calls_of(collector, path->function)->counted += added.calls;
    threads_get(&collector->threads, &path->thread, NULL); /* so that a sweep keeps it */
    if (!added.calls && !added.self_ns)
        return;

    u64 *values = stacks_values(&collector->stacks, intern_path(reading, &added));

    values[VALUE_CALLS] += added.calls;
    values[VALUE_ELAPSED] += added.self_ns;
}

/* A path can be made after the listing has passed its place, and its child before. */
static void fetch_parents(struct call_reading *reading)
{
    for (EACH_ID(id, &reading->paths)) {
        const struct call_path *path = table_value(&reading->paths, id);
        struct call_path parent;

        if (path->parent && !parent_of(reading, path) &&
            kernel_call_path(reading->collector->kernel, path->parent, &parent))
            keep_path(&reading->paths, path->parent, &parent);
    }
}

/* Calls go on meanwhile. A call begins before it ends, and its names are sent before it begins, so
 * the three are read in the opposite order. */
static void collect_period(struct call_reading *reading)
{
    struct collector *collector = reading->collector;

    kernel_each_call_times(collector->kernel, note_ended, collector);
    kernel_each_call_path(collector->kernel, keep_path, &reading->paths);
    fetch_parents(reading);
    collector_drain(collector);
    kernel_hold_records(collector->kernel);
    for (EACH_ID(id, &reading->paths))
        add_new_part(reading, id);
    for (EACH_ID(id, &collector->reported_calls)) {
        struct reported_calls *calls = table_value(&collector->reported_calls, id);

        if (calls->ended > calls->counted)
            add_without_path(reading, *(const u64 *)table_key(&collector->reported_calls, id, NULL),
                             calls->ended - calls->counted);
        calls->counted = MAX(calls->counted, calls->ended);
    }
    table_free(&reading->paths);
}

void calls_collect(struct collector *collector, struct call_table *table)
{
    struct call_reading reading = {collector, table, TABLE_OF(struct call_path),
                                   TABLE_OF(struct function_sum)};

    *table = (struct call_table){0};
    if (collector->memory.has_periods) {
        collect_period(&reading);
        return;
    }
    kernel_each_call_path(collector->kernel, keep_path, &reading.paths);
    for (u32 id = 0; id < table_count(&reading.paths); id++)
        add_path(&reading, id);
    kernel_each_call_times(collector->kernel, add_times, &reading);
    for (u32 id = 0; id < table_count(&reading.sums); id++)
        array_push(&table->rows, ((struct function_sum *)table_value(&reading.sums, id))->row);
    array_sort(&table->rows, by_total);
    table_free(&reading.paths);
    table_free(&reading.sums);
}

void calls_init(struct collector *collector)
{
    collector->reported_paths = TABLE_OF(struct reported_path);
    collector->reported_calls = TABLE_OF(struct reported_calls);
}

void calls_free(struct collector *collector)
{
    table_free(&collector->reported_paths);
    table_free(&collector->reported_calls);
}
