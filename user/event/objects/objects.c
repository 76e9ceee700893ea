#include "event/objects/objects.h"

#include "base/log.h"

/* Walks take one part in so many of a CPU. The second is for statistics that no limit depends on.
 */
#define CPU_SHARE 10
#define CPU_SHARE_FOR_SIZES 100

static void open_objects(void *self)
{
    struct objects *objects = self;
    const struct event *event = self;

    object_readings_open(&objects->readings, event_model(event),
                         event->is_shown || event->shared->has_heap_limits ? CPU_SHARE
                                                                           : CPU_SHARE_FOR_SIZES,
                         !event->is_shown);
}

static void close_objects(void *self)
{
    object_readings_close(&((struct objects *)self)->readings);
}

void objects_add_sizes(const struct objects *objects, const struct process *process,
                       enum runtime_id runtime, struct reading *reading)
{
    const struct object_heap *heap = object_readings_find(&objects->readings, process, runtime);

    if (!heap)
        return;
    array_for_each (context, &heap->latest.contexts) {
        if (context->id != reading->id)
            continue;
        reading->used_bytes = context->sums.bytes + 1;
        reading->objects = context->sums.objects + 1;
        reading->is_lower_bound = heap->latest.is_cut_short || heap->latest.has_gaps;
    }
}

static u32 trace_of(struct event *event, const struct object_heap *heap, u32 id)
{
    struct engine *engine = event->shared->engine;
    const struct path *paths = heap->latest.paths.all.items;
    const char *names[MAX_PATH_DEPTH];
    size_t count = 0;

    for (; paths[id].kind != NAME_CONTEXT; id = paths[id].parent)
        names[count++] = paths[id].text;

    struct trace root = {
        threads_of_process(&engine->model->threads, heap->process)->id,
        traces_add_label(&engine->traces, NO_LABELS, (struct label){"context", paths[id].text}),
        TABLE_NONE};

    return engine_add_names(engine, root, names, count, false);
}

static void add_heap(struct event *event, const struct object_heap *heap)
{
    for (size_t id = 0; id < heap->latest.paths.all.count; id++) {
        struct object_sums now = heap->latest.paths.all.items[id].sums, before = {0};

        if (!now.objects)
            continue;
        if (!heap->first.time)
            before = now;
        else if (id < heap->first.paths.all.count)
            before = heap->first.paths.all.items[id].sums;

        u64 *sums = event_sums(event, trace_of(event, heap, id));

        sums[LIVE_OBJECTS] += now.objects;
        sums[LIVE_SPACE] += now.bytes;
        sums[GROWTH_OBJECTS] += now.objects - MIN(now.objects, before.objects);
        sums[GROWTH_SPACE] += now.bytes - MIN(now.bytes, before.bytes);
    }
}

static void read_objects(void *self)
{
    struct objects *objects = self;
    const struct events *events = objects->event.shared;

    table_free(&objects->event.sums);
    array_for_each (heap, &objects->readings.heaps)
        if (objects->event.is_shown && events_show_holdings(events, (*heap)->process))
            add_heap(self, *heap);
}

static void note_missing_heaps(struct objects *objects)
{
    struct notes *notes = &objects->event.notes;
    u64 unread = 0;
    const char *refusal = NULL;

    array_for_each (heap, &objects->readings.heaps) {
        refusal = (*heap)->refusal ?: refusal;
        unread += !(*heap)->refusal && !(*heap)->latest.time;
    }
    if (refusal)
        notes_add(notes, "objects were not read: %s", refusal);
    if (!objects->readings.heaps.count)
        notes_add(notes,
                  "the target has no runtime whose objects can be read; use -e heap or -e rss");
    notes_number(notes, unread, "heap",
                 "had no reading: it was not set up yet, or its process ended first");
}

static void add_notes(void *self, struct shared_notes *shared)
{
    struct objects *objects = self;
    struct notes *notes = &objects->event.notes;
    u64 cut = 0, without_base = 0, with_gaps = 0, moved = 0, pathless = 0;

    (void)shared;
    if (!objects->event.is_shown)
        return;
    note_missing_heaps(objects);
    array_for_each (entry, &objects->readings.heaps) {
        const struct object_heap *heap = *entry;

        cut += heap->latest.is_cut_short;
        without_base += heap->latest.time && (!heap->first.time || heap->reading_count == 1);
        with_gaps += heap->latest.has_gaps || heap->first.has_gaps;
        moved += heap->latest.has_moved || heap->first.has_moved;
        pathless += heap->latest.pathless_objects;
    }
    notes_number(notes, cut, "heap", "too large to be read to the end, so live_* is a lower bound");
    notes_number(notes, without_base, "heap",
                 "had no two whole readings, so growth_* is left empty; record for longer");
    notes_number(notes, with_gaps, "heap",
                 "changed too fast in a part, so live_* is a lower bound");
    notes_number(
        notes, moved, "heap",
        "collected during a reading, so young objects may be missing, or under a wrong path");
    notes_number(notes, pathless, "object",
                 "under [other paths], as there were too many paths or too long ones");
}

static void print_totals(const void *self)
{
    const struct objects *objects = self;
    const struct events *events = objects->event.shared;
    struct object_sums total = {0};
    u64 first = UINT64_MAX, last = 0, took_ns = 0;
    bool is_partial = false;

    array_for_each (entry, &objects->readings.heaps) {
        const struct object_reading *latest = &(*entry)->latest;

        total.objects += latest->total.objects;
        total.bytes += latest->total.bytes;
        took_ns += latest->took_ns;
        is_partial |= latest->is_cut_short || latest->has_gaps;
        first = MIN(first, (*entry)->first.time ?: first);
        last = MAX(last, latest->time);
    }
    if (last)
        log_info("objects: %s%s in %s, read in %s; the first reading was at %s, the last at %s",
                 is_partial ? "at least " : "", units_count(total.objects).text,
                 units_size(total.bytes).text, units_duration(took_ns).text,
                 units_duration(MAX(MIN(first, last), events->start_ns) - events->start_ns).text,
                 units_duration(MAX(last, events->start_ns) - events->start_ns).text);
}

const struct event_ops objects_event = {
    .name = "objects",
    .size = sizeof(struct objects),
    .types = {[LIVE_OBJECTS] = {"live_objects", "count"},
              [LIVE_SPACE] = {"live_space", "bytes"},
              [GROWTH_OBJECTS] = {"growth_objects", "count"},
              [GROWTH_SPACE] = {"growth_space", "bytes"}},
    .default_type = LIVE_SPACE,
    .is_memory = true,
    .has_levels = true,
    .cost.source = COST_TICKS, /* which is never stopped */
    .open = open_objects,
    .read = read_objects,
    .add_notes = add_notes,
    .print_tables = objects_print_tables,
    .print_totals = print_totals,
    .find_growth = objects_find_growth,
    .close = close_objects,
};
