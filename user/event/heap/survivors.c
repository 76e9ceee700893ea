#include "event/heap/survivors.h"

#include "base/clock.h"
#include "kernel/sweep.h"
#include "stack/sweep.h"
#include "target/memory_file.h"

#define MAX_SURVIVORS (1 << 16) /* of one process, not counting the early ones */
#define HASHED_SIZE 256

/* A block must have been watched this long to be more than garbage. */
#define YOUNG_AGE (10 * NS_PER_MS)
#define EARLY_AGE (100 * NS_PER_MS)

#define CENSUS_INTERVAL (500 * NS_PER_MS)
#define WAITING_INTERVAL (20 * NS_PER_MS)
#define CPU_SHARE 50

/* All that the other thread touches, for one process. */
struct census_job {
    struct surviving_heap *heap; /* only to know it by */
    u32 allocators;
    struct memory_file file;
    struct census census;
    ARRAY(u64) contents; /* of each block that is sought, by its number */
    bool is_taken, is_alive;
};

struct census_round {
    u64 started_at;
    u64 covered_until;
    ARRAY(struct census_job) jobs;
};

void survivors_init(struct survivors *survivors, struct engine *engine)
{
    *survivors = (struct survivors){engine, .background.share = CPU_SHARE};
}

static struct surviving_heap *heap_of(struct survivors *survivors, u64 image)
{
    array_for_each (heap, &survivors->heaps)
        if ((*heap)->process->image == image)
            return *heap;

    struct process *process = processes_find(&survivors->engine->model->processes, image);

    if (!process || process->has_ended || process->was_replaced)
        return NULL;

    struct surviving_heap heap = {process, .allocators = census_allocators_of(process)};

    array_push(&survivors->heaps, alloc_copy(&heap, sizeof(heap)));
    survivors->due = 0;
    return survivors->heaps.items[survivors->heaps.count - 1];
}

static u64 hash_contents(const struct memory *memory, u64 address, u64 size)
{
    u8 bytes[HASHED_SIZE];

    size = MIN(size, sizeof(bytes));
    return memory_read(memory, address, bytes, size) ? hash_bytes(bytes, size) : 0;
}

/* Makes a survivor of a block from before the windows, or removes it from the kernel's map if it is
 * too young. */
static bool take_early(void *self, const void *entry, const void *value)
{
    const struct block_key *key = entry;
    const struct block *block = value;
    struct surviving_heap *heap =
        block->time + EARLY_AGE < now_ns() && block->objects ? heap_of(self, key->image) : NULL;

    if (heap)
        array_push(&heap->survivors, {key->address, block->time, key_without_bank(block->tally),
                                      block->bytes / block->objects,
                                      .count = (double)block->objects, .is_early = true});
    return !heap;
}

void survivors_take_early(struct survivors *survivors)
{
    struct model *model = survivors->engine->model;

    table_for_each (const struct process, process, &model->processes.by_image)
        if (process->is_named && census_allocators_of(process))
            heap_of(survivors, process->image);
    kernel_each_entry(model->kernel, "blocks", take_early, survivors);
}

/* BPF takes a block out of its map when it sees it freed, or its address handed out again. */
static bool is_in_kernel(const struct survivors *survivors, const struct surviving_heap *heap,
                         u64 address, u64 time)
{
    struct block block;

    return kernel_find_entry(survivors->engine->model->kernel, "blocks",
                             &(struct block_key){heap->process->image, address}, &block) &&
           block.time == time;
}

static void forget(struct survivors *survivors, const struct surviving_heap *heap,
                   const struct survivor *survivor)
{
    if (is_in_kernel(survivors, heap, survivor->address, survivor->time))
        kernel_remove_entry(survivors->engine->model->kernel, "blocks",
                            &(struct block_key){heap->process->image, survivor->address});
}

void survivors_take_window(struct survivors *survivors, const struct probe_window *window,
                           const struct block_record *records, size_t count, double weight)
{
    survivors->last_window_at = window->closed_at;
    for (size_t i = 0; i < count; i++) {
        const struct block_record *record = &records[i];
        struct surviving_heap *heap =
            record->address ? heap_of(survivors, record->thread.image) : NULL;

        if (!heap || !is_in_kernel(survivors, heap, record->address, record->time))
            continue;

        struct memory memory = {.tid = (pid_t)record->thread.pid};
        struct survivor survivor = {record->address,
                                    record->time,
                                    record->stack,
                                    record->size,
                                    hash_contents(&memory, record->address, record->size),
                                    weight * (double)record->bytes / (double)MAX(record->size, 1),
                                    .group = window->number % WINDOW_GROUPS,
                                    .is_young = record->time + YOUNG_AGE > window->closed_at};

        if (record->window == window->number && !(heap->allocators & ALLOCATOR_OTHER))
            array_push(&heap->survivors, survivor);
        else
            forget(survivors, heap, &survivor);
    }
}

static void run_round(void *context)
{
    array_for_each (job, &((struct census_round *)context)->jobs) {
        struct memory memory = memory_cached(&(struct memory){.file = &job->file});

        job->census.memory = &memory;
        array_sort_by(&job->census.sought, address);
        job->is_taken = census_take(&job->census, job->allocators);
        array_reserve(&job->contents, job->census.sought.count);
        array_for_each (block, &job->census.sought)
            job->contents.items[block->number] =
                block->size_class ? hash_contents(&memory, block->address, block->size) : 0;
        job->is_alive = memory_file_is_alive(&job->file) && !*job->census.is_cancelled;
        job->census.memory = NULL;
        page_cache_free(memory.cache);
    }
}

/* Half of the survivors from windows stay, and count double. The early ones all stay, as each has a
 * size of its own. */
static bool stays_when_thinned(struct survivor *survivor)
{
    survivor->count *= survivor->is_early ? 1 : 2;
    return survivor->is_early || arc4random() % 2;
}

static void apply_census(struct survivors *survivors, struct census_job *job)
{
    struct surviving_heap *heap = job->heap;
    size_t kept = 0, from_windows = 0;

    array_for_each (block, &job->census.sought) {
        struct survivor *survivor = &heap->survivors.items[block->number];

        /* One that is found in another class is another block. */
        survivor->count =
            block->size_class && block->size_class == (survivor->size_class ?: block->size_class)
                ? survivor->count
                : 0;
        survivor->size_class = block->size_class;
        survivor->has_changed |= job->contents.items[block->number] != survivor->contents;
        from_windows += !survivor->is_early;
    }
    array_for_each (survivor, &heap->survivors) {
        if (survivor->count > 0 && (from_windows <= MAX_SURVIVORS || stays_when_thinned(survivor)))
            heap->survivors.items[kept++] = *survivor;
        else
            forget(survivors, heap, survivor);
    }
    heap->survivors.count = kept;
    heap->counted_at = survivors->round->started_at;
    heap->first_counted_at = heap->first_counted_at ?: heap->counted_at;
    heap->covered_ns = survivors->round->covered_until -
                       MIN(survivors->round->covered_until, heap->first_counted_at);

    struct table *to = heap->census_count++ ? &heap->latest : &heap->first;

    table_free(to);
    *to = job->census.classes;
    job->census.classes = (struct table){0};
}

static void end_round(struct survivors *survivors)
{
    array_for_each (job, &survivors->round->jobs) {
        if (job->is_alive)
            job->heap->failed_count = job->is_taken ? 0 : job->heap->failed_count + 1;
        if (job->is_alive && job->is_taken)
            apply_census(survivors, job);
        memory_file_close(&job->file);
        table_free(&job->census.classes);
        array_free(&job->census.sought);
        array_free(&job->contents);
    }
    array_free(&survivors->round->jobs);
    free(survivors->round);
    survivors->round = NULL;
}

static void add_job(struct survivors *survivors, struct surviving_heap *heap)
{
    struct census_job job = {heap, heap->allocators,
                             .census.is_cancelled = &survivors->background.is_cancelled};

    if (heap->process->has_ended || (heap->allocators & ALLOCATOR_OTHER) ||
        !memory_file_open(&job.file, process_live_thread((pid_t)heap->process->pid)))
        return;
    array_keep_if(&heap->survivors, survivor,
                  is_in_kernel(survivors, heap, survivor->address, survivor->time));
    array_for_each (survivor, &heap->survivors)
        array_push(&job.census.sought,
                   {survivor->address, survivor->size, .number = survivor - heap->survivors.items});
    array_push(&survivors->round->jobs, job);
}

static void start_round(struct survivors *survivors)
{
    u64 started = now_ns();

    survivors->round = alloc_zeroed(sizeof(*survivors->round));
    survivors->round->started_at = started;
    survivors->round->covered_until = survivors->last_window_at;
    array_for_each (heap, &survivors->heaps)
        add_job(survivors, *heap);
    survivors->due = now_ns() + MAX(CENSUS_INTERVAL, (now_ns() - started) * CPU_SHARE);
    if (!background_start(&survivors->background, run_round, survivors->round))
        end_round(survivors);
}

static void collect_round(struct survivors *survivors, bool waits)
{
    if (background_collect(&survivors->background, waits))
        end_round(survivors);
}

u64 survivors_poll(struct survivors *survivors)
{
    collect_round(survivors, false);
    if (!survivors->heaps.count)
        return UINT64_MAX;

    u64 wait = survivors->round ? WAITING_INTERVAL
                                : time_until(MAX(survivors->due, survivors->background.rested_at));

    if (!wait)
        start_round(survivors);
    return wait ?: WAITING_INTERVAL;
}

void survivors_finish(struct survivors *survivors)
{
    collect_round(survivors, true);
    if (survivors->heaps.count)
        start_round(survivors);
    collect_round(survivors, true);
}

static void heap_free(struct surviving_heap *heap)
{
    array_free(&heap->survivors);
    table_free(&heap->first);
    table_free(&heap->latest);
    free(heap);
}

static bool holds_nothing(const struct process *process)
{
    return process->was_replaced || (process->has_ended && !process->is_named);
}

void survivors_forget_ended(struct survivors *survivors)
{
    size_t kept = 0;

    array_for_each (heap, &survivors->heaps) {
        if (!holds_nothing((*heap)->process)) {
            survivors->heaps.items[kept++] = *heap;
            continue;
        }
        survivors->background.is_cancelled = true;
        collect_round(survivors, true);
        heap_free(*heap);
    }
    survivors->heaps.count = kept;
}

void survivors_free(struct survivors *survivors)
{
    survivors->background.is_cancelled = true;
    collect_round(survivors, true);
    array_for_each (heap, &survivors->heaps)
        heap_free(*heap);
    array_free(&survivors->heaps);
}

void survivors_keep_stacks(const struct survivors *survivors, struct sweep *sweep)
{
    array_for_each (heap, &survivors->heaps)
        array_for_each (survivor, &(*heap)->survivors)
            sweep_keep_key(sweep, survivor->stack);
}
