/* The event heap: what allocators handed out, and what of it is still in use. Its probes are in
 * probe/allocators.c, and BPF tallies their blocks by stack. */
#include "base/log.h"
#include "event/list.h"
#include "event/rankings.h"

#define FORGET_BLOCKS_AFTER_PROCESSES 64

struct heap {
    struct event event;
    u64 ended_processes; /* whose blocks are still in the kernel's map */
};

static void require(struct features *features)
{
    features->heap = features->allocators = true;
}

static bool saw_frees(const struct events *events)
{
    return probe_totals_saw_frees(&events->period.probes, events->probes);
}

static void on_process(void *self, struct process *process, const struct process_record *record)
{
    ((struct heap *)self)->ended_processes += process->has_ended || record->event == PROCESS_EXEC;
}

static bool is_of_ended_process(void *processes, const void *key, const void *block)
{
    (void)block;
    return processes_has_ended(processes, ((const struct block_key *)key)->image);
}

/* Their tallies stay as they are. */
static void forget_ended_blocks(void *self)
{
    struct heap *heap = self;
    struct model *model = event_model(self);

    if (heap->ended_processes)
        kernel_each_entry(model->kernel, "blocks", is_of_ended_process, &model->processes);
    heap->ended_processes = 0;
}

/* This goes by the processes, so it must come before a sweep forgets them. */
static void before_sweep(void *self, struct sweep *sweep)
{
    (void)sweep;
    forget_ended_blocks(self);
}

static u64 poll_heap(void *self)
{
    if (((struct heap *)self)->ended_processes >= FORGET_BLOCKS_AFTER_PROCESSES)
        forget_ended_blocks(self);
    return UINT64_MAX;
}

/* A whole recording shows what each process leaked; a period shows what is there at its end. */
static bool has_live_blocks(const struct events *events, const struct process *process)
{
    return !process->was_replaced && !process->missed_frees &&
           (!events->settings->has_periods || !process->has_ended ||
            (process->is_named && events->period.is_last));
}

static void read_heap(void *self)
{
    struct event *event = self;
    const struct events *events = event->shared;
    bool knows_use = saw_frees(events);

    tallies_copy(&events->tallies, TALLY_ALLOC_OBJECTS, TALLY_INUSE_BYTES + 1, &event->sums);
    for (EACH_ID(row, &event->sums)) {
        u32 thread = traces_get(&events->engine->traces, table_u32_key(&event->sums, row)).thread;
        u64 *sums = table_value(&event->sums, row);

        if (!knows_use ||
            !has_live_blocks(events, threads_by_id(&event_model(event)->threads, thread)->process))
            sums[TALLY_INUSE_OBJECTS] = sums[TALLY_INUSE_BYTES] = 0;
    }
}

static void describe(const void *self, struct profile *profile)
{
    const struct events *events = ((const struct event *)self)->shared;

    profile->period = events->settings->features.heap_sample ?: 1;
    profile->period_type = (struct profile_sample_type){profile_add_string(profile, "space"),
                                                        profile_add_string(profile, "bytes")};
    if (!saw_frees(events))
        profile->default_sample_type = TALLY_ALLOC_BYTES;
}

static void note_own_heaps(struct event *event)
{
    const struct model *model = event_model(event);
    const struct file *program = model->main_process->program;

    for (int id = 0; id < RUNTIME_COUNT; id++)
        if ((model->processes.seen_runtimes >> id & 1) && runtimes[id]->own_heap &&
            !(event->shared->probes->watches_objects && runtimes[id]->allocator))
            notes_add(&event->notes, "this leaves out %s", runtimes[id]->own_heap);
    if (program && program->elf && elf_file_section(program->elf, ".go.buildinfo").data)
        notes_add(&event->notes, "this leaves out Go's objects; -e rss shows their memory");
}

static void add_notes(void *self, struct shared_notes *shared)
{
    struct event *event = self;
    struct notes *notes = &event->notes;
    const struct counters *kernel = &event->shared->engine->totals.kernel;
    const struct table *processes = &event_model(event)->processes.by_image;
    const struct probe_spec *spec = event->shared->probes;
    section_set allocators = spec_sections(spec, 1U << SECTION_ALLOCATOR | 1U << SECTION_ALLOC);
    u64 with_gap = 0;

    (void)shared;
    for (EACH_ID(id, processes))
        with_gap += ((const struct process *)table_value(processes, id))->missed_frees;
    if (!(allocators & ~event->shared->period.probes.never_attached))
        notes_add(notes, "no allocator was found, as in Go or a stripped static program; describe "
                         "it with [alloc], or use -e rss");
    note_own_heaps(event);
    if (!saw_frees(event->shared))
        notes_add(notes, "frees were not watched to the end, so what is in use is not known, and "
                         "inuse_* is left empty");
    if (spec_has(spec, SECTION_ALLOC) && !spec_has(spec, SECTION_FREE) && !spec->ignores_frees)
        notes_add(notes, "there is no [free], so inuse_* leaves out the blocks of [alloc]");
    notes_number(
        notes, with_gap, "program",
        "lost the probes for a moment when a thread ended, so inuse_* leaves out their blocks");
    notes_count(notes, kernel->untracked_blocks, "block",
                "found no room, and inuse_* leaves them out; raise --heap-sample");
    notes_count(notes, kernel->unfinished_allocations, "allocation",
                "not counted: no return was seen, as after an exception");
}

static void print_tables(const void *self)
{
    const struct event *event = self;
    struct short_text coverage = event_coverage(event);

    rankings_print_largest(event->profile, TALLY_INUSE_BYTES, "heap still in use", "");
    rankings_print_largest(event->profile, TALLY_ALLOC_BYTES, "heap allocated", coverage.text);
    rankings_print_threads(&event_model(event)->threads, THREAD_ALLOC_BYTES, THREAD_ALLOCS,
                           "allocated", "allocations", coverage.text);
}

static void print_totals(const void *self)
{
    const struct events *events = ((const struct event *)self)->shared;
    const struct totals *totals = &events->engine->totals;

    log_info("heap%s: %s allocations of %s, %s frees%s; %s sampled", event_coverage(self).text,
             units_count(totals->counts[THREAD_ALLOCS]).text,
             units_size(totals->counts[THREAD_ALLOC_BYTES]).text,
             events->probes->ignores_frees ? "unwatched"
                                           : units_count(totals->counts[THREAD_FREES]).text,
             probe_totals_are_partial(&events->period.probes) ? " (partial)" : "",
             units_count(totals->kernel.heap_samples).text);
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
    .subscription = {.on_process = on_process, .poll = poll_heap, .mark_in_use = before_sweep},
    .read = read_heap,
    .describe = describe,
    .add_notes = add_notes,
    .print_tables = print_tables,
    .print_totals = print_totals,
};
