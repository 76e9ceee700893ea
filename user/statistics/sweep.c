#include "statistics/sweep.h"

#include "statistics/process_stats.h"

struct thread_sweep {
    struct table known; /* by image and tid */
    u64 image;
};

void statistics_each_last_stack(const struct statistician *statistician,
                                void (*visit)(void *context, u32 stack), void *context)
{
    for (EACH_ID(id, &statistician->by_image)) {
        const struct watched *watched = table_value(&statistician->by_image, id);

        array_for_each (stats, &watched->stats.contexts)
            visit(context, context_of(*stats)->last_stack);
    }
}

bool statistics_hold(const struct statistician *statistician, const struct process *process)
{
    const struct watched *watched =
        table_get(&statistician->by_image, &process->image, sizeof(process->image));

    return watched && !watched->is_retired;
}

static bool keep_watched(void *context, const void *key, void *value)
{
    struct watched *watched = value;

    (void)context, (void)key;
    if (!watched->process->is_gone)
        return true;
    contexts_free(&watched->contexts);
    process_stats_free(watched);
    return false;
}

static bool keep_thread(void *context, const void *key, void *value)
{
    const struct thread_sweep *sweep = context;
    struct thread_stats *thread = value;

    (void)key;
    if (!thread->has_ended ||
        table_find(&sweep->known, (u64[]){sweep->image, thread->tid}, sizeof(u64[2])) != TABLE_NONE)
        return true;
    measures_free(&thread->usage.measures);
    free(thread->name);
    return false;
}

void statistics_forget_gone(struct statistician *statistician)
{
    const struct table *threads = &statistician->threads->by_key;
    struct thread_sweep sweep = {0};

    array_keep_if(&statistician->statistics.processes, stats,
                  !((const struct watched *)*stats)->process->is_gone);
    table_sweep(&statistician->by_image, keep_watched, NULL);
    for (EACH_ID(id, threads)) {
        const struct thread_key *key = table_key(threads, id, NULL);

        table_intern(&sweep.known, (u64[]){key->image, key->tid}, sizeof(u64[2]), NULL);
    }
    for (EACH_ID(id, &statistician->by_image)) {
        struct watched *watched = table_value(&statistician->by_image, id);

        sweep.image = watched->process->image;
        table_sweep(&watched->threads, keep_thread, &sweep);
        watched->stats.threads.count = 0;
        for (EACH_ID(index, &watched->threads))
            array_push(&watched->stats.threads, table_value(&watched->threads, index));
    }
    table_free(&sweep.known);
}
