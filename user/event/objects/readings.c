#include "event/objects/readings.h"

#include "base/clock.h"
#include "base/log.h"
#include "model/attachments.h"
#include "target/memory_file.h"

#define READING_INTERVAL (250 * NS_PER_MS)
#define STARTING_INTERVAL (50 * NS_PER_MS) /* while the runtime has no heap yet */
#define WALKING_INTERVAL (20 * NS_PER_MS)  /* at which a walk is asked whether it has ended */
#define LONGEST_SCAN_INTERVAL (10 * NS_PER_SECOND)
#define LONGEST_WALK (60 * NS_PER_SECOND)

/* At the end of a recording, no walk starts after this. */
#define LAST_READINGS_TIME (20 * NS_PER_SECOND)

/* All that the other thread touches. */
struct object_walk {
    struct object_heap *heap;
    struct runtime_instance instance;
    struct memory_file file;
    struct memory memory;
    struct graph graph;
    struct object_reading reading;
};

static void reading_free(struct object_reading *reading)
{
    array_free(&reading->paths.all);
    array_free(&reading->contexts);
    *reading = (struct object_reading){0};
}

static void copy_paths(struct path_list *to, const struct path_list *from)
{
    to->all.count = to->all.capacity = from->all.count;
    to->all.items = alloc_copy(from->all.items, from->all.count * sizeof(*from->all.items));
}

static void add_context_sizes(const struct graph *graph, struct object_reading *reading)
{
    const struct path_list *paths = &reading->paths;
    SCOPED struct object_sums *below = alloc_zeroed(paths->all.count * sizeof(*below));

    for (size_t id = paths->all.count; --id;) {
        const struct path *path = &paths->all.items[id];

        below[path->parent].objects += below[id].objects + path->sums.objects;
        below[path->parent].bytes += below[id].bytes + path->sums.bytes;
    }
    array_for_each (context, &graph->contexts)
        array_push(&reading->contexts, {context->id, below[context->path]});
}

static void run_walk(void *context)
{
    struct object_walk *walk = context;
    struct graph *graph = &walk->graph;
    u64 start = now_ns();

    paths_clear_sums(graph->paths);
    if (runtimes[walk->heap->runtime]->walk_objects(&walk->instance, graph) &&
        memory_file_is_alive(&walk->file) && !*graph->is_cancelled) {
        walk->reading = (struct object_reading){start,
                                                now_ns() - start,
                                                .total = graph->total,
                                                graph->paths->pathless_objects,
                                                graph->is_cut_short,
                                                graph->has_gaps,
                                                graph->has_moved};
        copy_paths(&walk->reading.paths, &graph->paths->list);
        add_context_sizes(graph, &walk->reading);
    }
    graph_free(graph);
    page_cache_free(walk->memory.cache);
    memory_file_close(&walk->file);
}

static void start_walk(struct object_readings *readings, struct object_heap *heap)
{
    const struct process *process = heap->process;
    const struct runtime_instance *instance = process_runtime(process, heap->runtime);
    pid_t tid = instance && !process->has_ended ? process_live_thread((pid_t)process->pid) : 0;
    SCOPED struct object_walk *walk = alloc_zeroed(sizeof(*walk));

    heap->due = now_ns() + (heap->reading_count ? READING_INTERVAL : STARTING_INTERVAL);
    if (!tid || !memory_file_open(&walk->file, tid))
        return;
    walk->heap = heap;
    walk->instance = *instance;
    walk->memory = memory_cached(&(struct memory){.tid = tid, .file = &walk->file});
    walk->graph = (struct graph){&walk->memory, now_ns() + LONGEST_WALK, .paths = heap->paths,
                                 .is_cancelled = &readings->background.is_cancelled};
    /* The pid may have gone to another program before the file was opened. */
    if (kernel_process(readings->model->kernel, process->pid).image == process->image &&
        background_start(&readings->background, run_walk, walk)) {
        readings->walk = walk;
        walk = NULL;
        return;
    }
    page_cache_free(walk->memory.cache);
    memory_file_close(&walk->file);
}

static void collect_walk(struct object_readings *readings, bool waits)
{
    if (!background_collect(&readings->background, waits))
        return;

    SCOPED struct object_walk *walk = readings->walk;
    struct object_heap *heap = walk->heap;

    readings->walk = NULL;
    /* Paths are most of what a heap costs the tracer, and sizes need none between readings. */
    if (readings->are_only_for_sizes) {
        array_free(&walk->reading.paths.all);
        paths_free(heap->paths);
        heap->paths = paths_new();
    }
    if (!walk->reading.time)
        return;
    reading_free(&heap->latest);
    heap->latest = walk->reading;
    heap->reading_count++;
    if (!heap->first.time && !heap->latest.is_cut_short && !readings->are_only_for_sizes) {
        heap->first = (struct object_reading){heap->latest.time, .has_gaps = heap->latest.has_gaps,
                                              heap->latest.has_moved};
        copy_paths(&heap->first.paths, &heap->latest.paths);
    }
}

static void cancel_walk(struct object_readings *readings)
{
    readings->background.is_cancelled = true;
    collect_walk(readings, true);
}

struct object_heap *object_readings_find(const struct object_readings *readings,
                                         const struct process *process, enum runtime_id runtime)
{
    array_for_each (heap, &readings->heaps)
        if ((*heap)->process == process && (*heap)->runtime == runtime)
            return *heap;
    return NULL;
}

/* A runtime is attached at a scan, and a forked child inherits its parent's. */
static void add_heaps(void *self, struct process *process)
{
    struct object_readings *readings = self;

    for (int runtime = 0; runtime < RUNTIME_COUNT && !process->has_ended; runtime++) {
        const struct runtime_ops *ops = runtimes[runtime];
        const struct runtime_instance *instance =
            ops->walk_objects ? process_runtime(process, runtime) : NULL;

        if (!instance || (readings->are_only_for_sizes && !ops->sizes_contexts_by_walking) ||
            object_readings_find(readings, process, runtime))
            continue;

        struct object_heap heap = {process, runtime,
                                   ops->objects_refusal ? ops->objects_refusal(instance) : NULL,
                                   .paths = paths_new()};

        array_push(&readings->heaps, alloc_copy(&heap, sizeof(heap)));
    }
}

static void on_attach(void *self, struct process *process)
{
    struct object_readings *readings = self;

    if (!readings->are_only_for_sizes && !process->has_ended)
        array_push(&readings->awaited, {process, now_ns()});
    add_heaps(readings, process);
}

static bool is_awaited(const struct process *process)
{
    for (int runtime = 0; runtime < RUNTIME_COUNT; runtime++)
        if (runtimes[runtime]->walk_objects && process_runtime(process, runtime))
            return false;
    return !process->has_ended && !process->was_replaced;
}

/* A process that has no runtime by now is ever less likely to get one. */
static u64 scan_awaited(struct object_readings *readings)
{
    u64 soonest = UINT64_MAX;

    array_keep_if(&readings->awaited, awaited, is_awaited(awaited->process));
    array_for_each (awaited, &readings->awaited) {
        u64 interval =
            processes_scan_if_due(&readings->model->processes, awaited->process, awaited->since,
                                  STARTING_INTERVAL, LONGEST_SCAN_INTERVAL);

        soonest = MIN(soonest, interval);
    }
    return soonest;
}

static void heap_free(struct object_heap *heap)
{
    reading_free(&heap->first);
    reading_free(&heap->latest);
    paths_free(heap->paths);
    free(heap);
}

/* A child that has ended holds nothing. A process that the user named shows what it last held. */
static bool stays(struct object_heap *heap)
{
    if (!heap->process->was_replaced && (!heap->process->has_ended || heap->process->is_named))
        return true;
    heap_free(heap);
    return false;
}

static void on_process(void *self, struct process *process, const struct process_record *record)
{
    struct object_readings *readings = self;
    const struct process *walked = readings->walk ? readings->walk->heap->process : NULL;

    if (walked && (walked->has_ended || walked->was_replaced))
        cancel_walk(readings);
    array_keep_if(&readings->heaps, heap, stays(*heap));
    array_keep_if(&readings->awaited, awaited, is_awaited(awaited->process));
    if (record->event <= PROCESS_JOIN)
        on_attach(readings, process);
}

static bool can_be_read(const struct object_heap *heap)
{
    return !heap->refusal && !heap->process->has_ended;
}

static u64 poll_walks(struct object_readings *readings)
{
    struct object_heap *next = NULL;

    collect_walk(readings, false);
    if (readings->walk)
        return WALKING_INTERVAL;
    array_for_each (heap, &readings->heaps)
        if (can_be_read(*heap) && (!next || (*heap)->due < next->due))
            next = *heap;
    if (!next)
        return UINT64_MAX;

    /* What grows before the first reading is not seen to grow, so that one does not wait. */
    bool is_first = !next->due && !readings->are_only_for_sizes;
    u64 wait = time_until(is_first ? 0 : MAX(next->due, readings->background.rested_at));

    if (!wait)
        start_walk(readings, next);
    return wait ?: WALKING_INTERVAL;
}

static u64 poll_readings(void *readings)
{
    u64 next_scan = scan_awaited(readings), next_walk = poll_walks(readings);

    return MIN(next_scan, next_walk);
}

static void take_last_readings(void *self)
{
    struct object_readings *readings = self;
    const struct object_heap *walked = readings->walk ? readings->walk->heap : NULL;
    u64 end = now_ns();

    /* A first reading that has lasted this long must do for the last one too. */
    if (walked && (walked->reading_count || readings->are_only_for_sizes)) {
        cancel_walk(readings);
        walked = NULL;
    }
    if (readings->are_only_for_sizes)
        return;
    log_progress("reading the objects");
    collect_walk(readings, true);
    array_for_each (heap, &readings->heaps) {
        if (*heap != walked && can_be_read(*heap) && now_ns() < end + LAST_READINGS_TIME)
            start_walk(readings, *heap);
        collect_walk(readings, true);
    }
}

void object_readings_open(struct object_readings *readings, struct model *model, u32 share,
                          bool are_only_for_sizes)
{
    static const struct subscriber_ops subscription = {.on_attach = on_attach,
                                                       .on_process = on_process,
                                                       .on_scan = add_heaps,
                                                       .poll = poll_readings,
                                                       .finish = take_last_readings};

    *readings = (struct object_readings){model, are_only_for_sizes, .background.share = share};
    subscribe(&model->subscribers, &subscription, readings);
}

void object_readings_close(struct object_readings *readings)
{
    cancel_walk(readings);
    array_for_each (heap, &readings->heaps)
        heap_free(*heap);
    array_free(&readings->heaps);
    array_free(&readings->awaited);
}
