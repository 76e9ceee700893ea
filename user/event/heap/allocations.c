#include "event/heap/allocations.h"

#include "model/attachments.h"
#include "stack/sweep.h"

#define MAX_KIND_NAME 256

/* The probes' cost is not known so well that less than this share of it could be told. */
#define LEAST_OWN_SHARE 0.02

struct row_key {
    struct block_owner owner;
    u64 kind;
};

struct row {
    struct block_sums always; /* from probes that are in no windows */
    struct block_sums groups[WINDOW_GROUPS];
};

void allocations_init(struct allocations *allocations, struct engine *engine)
{
    *allocations = (struct allocations){engine, .rows = TABLE_OF(struct row),
                                        .kinds = TABLE_OF(char[MAX_KIND_NAME])};
}

void allocations_free(struct allocations *allocations)
{
    array_free(&allocations->in_window);
    table_free(&allocations->rows);
    table_free(&allocations->kinds);
}

static u64 own_cpu_ns(const struct allocations *allocations)
{
    const struct overhead *overhead = &allocations->engine->model->overhead;

    return overhead->cpu_ns - MIN(overhead->cpu_ns, overhead->of[COST_PROBES].ns);
}

/* Reads the class's name at once, as the class may be unloaded or its process may end. */
static void name_kind(struct allocations *allocations, const struct block_record *record)
{
    struct processes *processes = &allocations->engine->model->processes;
    struct process *process = processes_get(processes, record->thread.image, record->thread.pid);
    char *name = table_put(&allocations->kinds, (u64[]){record->thread.image, record->kind},
                           sizeof(u64[2]), NULL);
    const struct runtime_instance *instance =
        *name ? NULL : process_runtime(process, record->runtime);
    SCOPED struct buffer text = {0};

    if (instance && runtimes[record->runtime]->name_allocated(
                        instance, &(struct memory){.tid = process_live_thread((pid_t)process->pid)},
                        record->kind, &text))
        memcpy(name, text.data, MIN(text.size, MAX_KIND_NAME - 1));
}

static struct row *row_of(struct allocations *allocations, const struct block_record *record)
{
    struct row_key key = {{record->thread.image, record->stack}, record->kind};

    if (record->kind)
        name_kind(allocations, record);
    return table_put(&allocations->rows, &key, sizeof(key), NULL);
}

static void add_scaled(struct block_sums *to, struct block_sums sums, double scale)
{
    to->objects += sums.objects * scale;
    to->bytes += sums.bytes * scale;
}

static struct block_sums sums_of(const struct block_record *record)
{
    return (struct block_sums){(double)record->bytes / (double)MAX(record->size, 1),
                               record->size ? (double)record->bytes : 0};
}

void allocations_take(struct allocations *allocations, const struct block_record *record)
{
    allocations->has_managed |= record->is_managed;
    if (record->window)
        array_push(&allocations->in_window, *record);
    else
        add_scaled(&row_of(allocations, record)->always, sums_of(record), 1);
}

/* A window stands for the rest before it. The probes slow the target, so that it does less in a
 * window than in the same time outside one. */
double allocations_close_window(struct allocations *allocations, const struct probe_window *window)
{
    u32 group = window->number % WINDOW_GROUPS;
    struct window_sums *sums = &allocations->groups[group];
    double cost = (double)window->cost_ns,
           own = MAX((double)window->cpu_ns - cost, cost * LEAST_OWN_SHARE);
    double weight = window->open_ns && own > 0 ? (double)window->stands_for_ns /
                                                     (double)window->open_ns * (own + cost) / own
                                               : 0;

    if (!window->number) {
        allocations->own_cpu_ns = own_cpu_ns(allocations);
        return 0;
    }
    array_for_each (record, &allocations->in_window)
        if (record->window == window->number)
            add_scaled(&row_of(allocations, record)->groups[group], sums_of(record), weight);
    *sums = (struct window_sums){sums->count + 1, sums->open_ns + window->open_ns,
                                 sums->cpu_ns + own * weight, sums->cost_ns + cost * weight};
    return weight;
}

static struct window_sums sum_groups(const struct allocations *allocations, u32 omitted_group)
{
    struct window_sums all = {0};

    for (u32 group = 0; group < WINDOW_GROUPS; group++) {
        const struct window_sums *one = &allocations->groups[group];

        if (group != omitted_group)
            all = (struct window_sums){all.count + one->count, all.open_ns + one->open_ns,
                                       all.cpu_ns + one->cpu_ns, all.cost_ns + one->cost_ns};
    }
    return all;
}

struct window_sums allocations_windows(const struct allocations *allocations)
{
    return sum_groups(allocations, ALL_GROUPS);
}

static u32 trace_of(struct allocations *allocations, const struct row_key *key)
{
    struct engine *engine = allocations->engine;
    u32 trace = block_owner_trace(engine, key->owner);
    const char *name =
        table_get(&allocations->kinds, (u64[]){key->owner.image, key->kind}, sizeof(u64[2]));

    if (!name)
        return trace;
    name = *name ? name : "[unknown class]";
    return traces_with_label(
        &engine->traces,
        engine_add_names(engine, traces_get(&engine->traces, trace), &name, 1, true),
        (struct label){"class", name});
}

/* A service that is slowed catches up in its idle time, and one that is busy cannot. So the scale
 * is set by the CPU time, which the windows also estimate, and which is known. */
void allocations_estimate(struct allocations *allocations, u32 omitted_group,
                          struct estimate_sink sink)
{
    double estimated = sum_groups(allocations, omitted_group).cpu_ns;
    u64 used = own_cpu_ns(allocations) - MIN(own_cpu_ns(allocations), allocations->own_cpu_ns);

    for (EACH_ID(id, &allocations->rows)) {
        const struct row *row = table_value(&allocations->rows, id);
        struct block_sums sums = row->always;

        for (u32 group = 0; group < WINDOW_GROUPS && estimated > 0; group++)
            add_scaled(&sums, row->groups[group],
                       group == omitted_group ? 0 : (double)used / estimated);
        sink.take(sink.context, trace_of(allocations, table_key(&allocations->rows, id, NULL)),
                  sums);
    }
}

/* The CPU time of a period that had no window goes to the next. */
void allocations_start_period(struct allocations *allocations)
{
    if (allocations_windows(allocations).count)
        allocations->own_cpu_ns = own_cpu_ns(allocations);
    memset(allocations->groups, 0, sizeof(allocations->groups));
    table_free(&allocations->rows);
    table_free(&allocations->kinds);
}

void allocations_keep_stacks(const struct allocations *allocations, struct sweep *sweep)
{
    array_for_each (record, &allocations->in_window)
        sweep_keep_key(sweep, record->stack);
}
