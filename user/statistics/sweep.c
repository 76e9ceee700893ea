/* The statistics' part in a sweep. */
#include "stack/sweep.h"
#include "statistics/process_stats.h"

struct thread_sweep {
    struct table known; /* by image and tid */
    u64 image;
};

/* Each thread and process has its last report first. A warning about a context's heap shows its
 * last trace. */
void tracker_mark_in_use(void *self, struct sweep *sweep)
{
    const struct stats_tracker *tracker = self;

    sweep->keeps_all_threads |= tracker->read_time <= sweep->engine->sweep_time;
    table_for_each (const struct tracked_process, tracked, &tracker->by_image) {
        if (!tracked->is_retired)
            tracked->process->idle_sweeps = 0;
        array_for_each (stats, &tracked->stats.contexts)
            sweep_keep_trace(sweep, context_of(*stats)->last_trace);
    }
}

static bool keep_process(void *context, const void *key, void *value)
{
    struct tracked_process *tracked = value;

    (void)context, (void)key;
    if (!tracked->process->is_gone)
        return true;
    contexts_free(&tracked->contexts);
    process_stats_free(tracked);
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

/* Drops the processes that are gone, and the threads that the model has forgotten. */
void tracker_forget_unused(void *self)
{
    struct stats_tracker *tracker = self;
    const struct table *threads = &tracker->threads->by_key;
    struct thread_sweep sweep = {0};

    array_keep_if(&tracker->statistics.processes, stats,
                  !((const struct tracked_process *)*stats)->process->is_gone);
    table_sweep(&tracker->by_image, keep_process, NULL);
    for (EACH_ID(id, threads)) {
        const struct thread_key *key = table_key(threads, id, NULL);

        table_intern(&sweep.known, (u64[]){key->image, key->tid}, sizeof(u64[2]), NULL);
    }
    table_for_each (struct tracked_process, tracked, &tracker->by_image) {
        sweep.image = tracked->process->image;
        table_sweep(&tracked->threads, keep_thread, &sweep);
        tracked->stats.threads.count = 0;
        for (EACH_ID(index, &tracked->threads))
            array_push(&tracked->stats.threads, table_value(&tracked->threads, index));
    }
    table_free(&sweep.known);
}
