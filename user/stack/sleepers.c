#include "stack/sleepers.h"

#include "kernel/wall.h"
#include "stack/process_world.h"

#define WALKS_BETWEEN_DRAINS 256

static int by_image(const void *left, const void *right)
{
    return ORDER(((const struct sleeper *)left)->thread.key.image,
                 ((const struct sleeper *)right)->thread.key.image);
}

/* The threads of one process. They were asleep before the first read, so they can share a cache. */
static void walk_process(struct processes *processes, struct process_world *world,
                         struct host_walker *walker, struct sleeper *first, struct sleeper *end)
{
    struct process *process =
        processes_get(processes, first->thread.key.image, first->thread.key.pid);

    /* Mappings that were read earlier may be stale, and would give wrong names. */
    if (processes_scan(processes, process, process_live_thread((pid_t)process->pid)))
        return;
    world->process = process;
    world->memory = memory_cached(&(struct memory){0});
    for (struct sleeper *sleeper = first; sleeper < end; sleeper++) {
        size_t size;

        world->memory.tid = (pid_t)sleeper->thread.key.tid;

        const struct sample_record *sample = host_walk(walker, &sleeper->thread, &size);

        sleeper->stack = sample->key;
        sleeper->awaits_gil = sample->flags & SAMPLE_AWAITS_GIL;
        if (kernel_set_sleeper_stack(processes->files->kernel, sleeper))
            world->handle(world->context, sample, size);
        if ((sleeper - first) % WALKS_BETWEEN_DRAINS == 0)
            kernel_drain(processes->files->kernel, world->handle, world->context);
    }
    page_cache_free(world->memory.cache);
}

void sleepers_walk(struct processes *processes, kernel_record_fn *handle, void *context)
{
    struct buffer found = kernel_find_threads(processes->files->kernel);
    struct sleeper *all = (struct sleeper *)found.data;
    size_t count = found.size / sizeof(*all);
    struct process_world world;
    struct host_walker *walker = host_walker_new(&world.world);

    process_world_init(&world, processes->files, handle, context);
    /* A process inherits its runtimes by the record of its fork. */
    kernel_drain(processes->files->kernel, handle, context);
    if (count)
        qsort(all, count, sizeof(*all), by_image);
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && !by_image(&all[first], &all[end]))
            end++;
        walk_process(processes, &world, walker, all + first, all + end);
    }
    host_walker_free(walker);
    buffer_free(&found);
}
