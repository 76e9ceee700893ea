#include "event/heap/heap.h"

#include "event/list.h"
#include "event/rankings.h"

#define FORGET_BLOCKS_AFTER_PROCESSES 64

static void require(struct features *features)
{
    features->heap = features->allocators = true;
}

static void open_heap(void *self)
{
    struct heap *heap = self;

    allocations_init(&heap->allocations, heap->event.shared->engine);
    survivors_init(&heap->survivors, heap->event.shared->engine);
}

static void close_heap(void *self)
{
    survivors_free(&((struct heap *)self)->survivors);
    allocations_free(&((struct heap *)self)->allocations);
}

static void on_process(void *self, struct process *process, const struct process_record *record)
{
    struct heap *heap = self;

    heap->ended_processes += process->has_ended || record->event == PROCESS_EXEC;
    survivors_forget_ended(&heap->survivors);
}

static void on_record(void *self, enum record_type type, const void *record, size_t size)
{
    (void)size;
    if (type == RECORD_BLOCK)
        allocations_take(&((struct heap *)self)->allocations, record);
}

static void on_window(void *self, const struct probe_window *window)
{
    struct heap *heap = self;
    struct allocations *allocations = &heap->allocations;
    double weight = allocations_close_window(allocations, window);
    bool wants_use = !heap->event.shared->probes->ignores_frees;

    heap->windows_since = heap->windows_since ?: window->closed_at;
    if (wants_use && !window->number)
        survivors_take_early(&heap->survivors);
    else if (wants_use)
        survivors_take_window(&heap->survivors, window, allocations->in_window.items,
                              allocations->in_window.count, weight);
    allocations->in_window.count = 0;
}

static bool is_of_ended_process(void *processes, const void *key, const void *block)
{
    (void)block;
    return processes_has_ended(processes, ((const struct block_key *)key)->image);
}

/* Removes the blocks of ended processes from the kernel's map. Their tallies stay. */
static void forget_ended_blocks(struct heap *heap)
{
    struct model *model = event_model(&heap->event);

    if (heap->ended_processes)
        kernel_each_entry(model->kernel, "blocks", is_of_ended_process, &model->processes);
    heap->ended_processes = 0;
}

static void before_sweep(void *self, struct sweep *sweep)
{
    struct heap *heap = self;

    /* This goes by the processes, so it must come before the sweep forgets them. */
    forget_ended_blocks(heap);
    allocations_keep_stacks(&heap->allocations, sweep);
    survivors_keep_stacks(&heap->survivors, sweep);
}

static u64 poll_heap(void *self)
{
    struct heap *heap = self;

    if (heap->ended_processes >= FORGET_BLOCKS_AFTER_PROCESSES)
        forget_ended_blocks(heap);
    return survivors_poll(&heap->survivors);
}

static void finish(void *self)
{
    survivors_finish(&((struct heap *)self)->survivors);
}

bool heap_knows_use(const struct heap *heap)
{
    const struct events *events = heap->event.shared;

    if (!heap->windows_since)
        return probe_totals_saw_frees(&events->period.probes, events->probes);
    array_for_each (one, &heap->survivors.heaps)
        if ((*one)->census_count > 1)
            return true;
    return false;
}

struct columns {
    struct table *sums;
    enum tally_value objects; /* the bytes come next */
};

static void add_estimate(void *context, u32 trace, struct block_sums sums)
{
    const struct columns *columns = context;
    u64 *values = (u64 *)table_put(columns->sums, &trace, sizeof(trace), NULL) + columns->objects;

    /* Rounding at random keeps many small parts from adding up to nothing. */
    values[0] += (u64)(sums.objects + (double)arc4random() / ((double)UINT32_MAX + 1));
    values[1] += (u64)(sums.bytes + 0.5);
}

void heap_add_up(struct heap *heap, u32 omitted_group, struct table *sums)
{
    const struct events *events = heap->event.shared;
    bool has_exact_use = !heap->windows_since && heap_knows_use(heap);

    tallies_copy(&events->tallies, TALLY_ALLOC_OBJECTS, TALLY_INUSE_BYTES + 1, sums);
    for (EACH_ID(row, sums)) {
        u32 thread = traces_get(&events->engine->traces, table_u32_key(sums, row)).thread;
        const struct process *process =
            threads_by_id(&events->engine->model->threads, thread)->process;
        u64 *values = table_value(sums, row);

        if (!has_exact_use || process->missed_frees || !events_show_holdings(events, process))
            values[TALLY_INUSE_OBJECTS] = values[TALLY_INUSE_BYTES] = 0;
    }
    allocations_estimate(
        &heap->allocations, omitted_group,
        (struct estimate_sink){add_estimate, &(struct columns){sums, TALLY_ALLOC_OBJECTS}});
    array_for_each (one, &heap->survivors.heaps)
        if (events_show_holdings(events, (*one)->process))
            growth_share_out(
                *one, events->engine, omitted_group,
                (struct estimate_sink){add_estimate, &(struct columns){sums, TALLY_INUSE_OBJECTS}});
}

static void read_heap(void *self)
{
    heap_add_up(self, ALL_GROUPS, &((struct event *)self)->sums);
}

static void describe(const void *self, struct profile *profile)
{
    const struct heap *heap = self;

    profile->period = heap->event.shared->settings->features.heap_sample ?: 1;
    profile->period_type = (struct profile_sample_type){profile_add_string(profile, "space"),
                                                        profile_add_string(profile, "bytes")};
    if (!heap_knows_use(heap) || heap->allocations.has_managed)
        profile->default_sample_type = TALLY_ALLOC_BYTES;
}

static void find_growth(const void *self, struct growth *growth)
{
    rankings_find_growth(((const struct event *)self)->profile, TALLY_INUSE_BYTES, "allocated by",
                         growth);
}

static void start_period(void *self)
{
    allocations_start_period(&((struct heap *)self)->allocations);
}

const struct event_ops heap_event = {
    .name = "heap",
    .size = sizeof(struct heap),
    .types = {[TALLY_ALLOC_OBJECTS] = {"alloc_objects", "count"},
              [TALLY_ALLOC_BYTES] = {"alloc_space", "bytes"},
              [TALLY_INUSE_OBJECTS] = {"inuse_objects", "count"},
              [TALLY_INUSE_BYTES] = {"inuse_space", "bytes"}},
    .default_type = TALLY_INUSE_BYTES,
    .is_memory = true,
    .has_levels = true,
    .cost.source = COST_PROBES,
    .require = require,
    .open = open_heap,
    .subscription = {.on_process = on_process,
                     .on_record = on_record,
                     .on_window = on_window,
                     .poll = poll_heap,
                     .finish = finish,
                     .mark_in_use = before_sweep},
    .read = read_heap,
    .describe = describe,
    .add_notes = heap_add_notes,
    .print_tables = heap_print_tables,
    .print_totals = heap_print_totals,
    .find_growth = find_growth,
    .start_period = start_period,
    .close = close_heap,
};
