#include "collect/calls.h"

#include "kernel/uprobes.h"

struct function_sum {
    struct function_calls row;
    u32 counted_until; /* the paths whose time `row.total_ns` already has */
};

struct call_reading {
    struct collector *collector;
    struct call_table *table;
    struct table paths;
    struct table tallies;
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

static struct function_sum *tally_of(struct call_reading *reading, u64 function)
{
    struct function_sum *tally = table_put(&reading->tallies, &function, sizeof(function), NULL);

    tally->row.function =
        tally->row.function ?: functions_find(&reading->collector->functions, function);
    return tally;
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
        const u32 *base = table_get(&collector->stacks.by_key, &path->stack, sizeof(path->stack));
        const struct function *function = functions_find(&collector->functions, path->function);

        if (base)
            return stacks_extend(&collector->stacks, place, functions, count, *base, WALK_COMPLETE);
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
    struct function_calls *row = &tally_of(reading, path->function)->row;

    values[VALUE_CALLS] += path->calls;
    values[VALUE_ELAPSED] += path->self_ns;
    row->calls += path->calls;
    row->self_ns += path->self_ns;
    for (int depth = 0; caller && depth < MAX_SHADOW_DEPTH;
         caller = parent_of(reading, caller), depth++) {
        struct function_sum *tally = tally_of(reading, caller->function);

        tally->row.total_ns += tally->counted_until <= id ? path->self_ns : 0;
        tally->counted_until = id + 1;
    }
}

static u64 percentile(const struct call_times *times, u64 percent)
{
    u64 wanted = (times->calls * percent + 99) / 100, seen = 0, bucket = 0;

    while (bucket + 1 < DURATION_BUCKETS && (seen += times->buckets[bucket]) < wanted)
        bucket++;
    return MIN(duration_of_bucket(bucket), times->max_ns);
}

static void add_times(void *context, u64 function, const void *value)
{
    struct call_reading *reading = context;
    const struct call_times *times = value;
    struct function_calls *row = &tally_of(reading, function)->row;

    row->p50_ns = percentile(times, 50);
    row->p99_ns = percentile(times, 99);
    row->max_ns = times->max_ns;
    if (times->calls <= row->calls)
        return;

    /* These found no room for their path, so nothing else is known of them. */
    struct stacks *stacks = &reading->collector->stacks;
    struct stack_place nowhere = {.thread = TABLE_NONE};

    stacks_values(stacks, stacks_extend(stacks, nowhere, &function, 1, TABLE_NONE,
                                        WALK_TRUNCATED))[VALUE_CALLS] += times->calls - row->calls;
    reading->table->without_stack += times->calls - row->calls;
    row->calls = times->calls;
}

static int by_total(const void *left, const void *right)
{
    const struct function_calls *a = left, *b = right;

    return ORDER(b->total_ns, a->total_ns) ?: ORDER(b->calls, a->calls);
}

void calls_collect(struct collector *collector, struct call_table *table)
{
    struct call_reading reading = {collector, table, TABLE_OF(struct call_path),
                                   TABLE_OF(struct function_sum)};

    *table = (struct call_table){0};
    kernel_each_call_path(collector->kernel, keep_path, &reading.paths);
    for (u32 id = 0; id < table_count(&reading.paths); id++)
        add_path(&reading, id);
    kernel_each_call_times(collector->kernel, add_times, &reading);
    for (u32 id = 0; id < table_count(&reading.tallies); id++)
        array_push(&table->rows, ((struct function_sum *)table_value(&reading.tallies, id))->row);
    array_sort(&table->rows, by_total);
    table_free(&reading.paths);
    table_free(&reading.tallies);
}
