#include "statistics/context_heaps.h"

void context_heaps_close(struct stats_tracker *tracker, struct context *context)
{
    tracker->closed_count += !context->stats.is_closed;
    context->stats.is_closed = true;
}

/* A peak that has risen was a size too, although no one looked then. */
void context_heaps_note(struct stats_tracker *tracker, struct tracked_process *tracked,
                        struct context *context, u64 used, u64 peak)
{
    struct heap_size *heap = &context->stats.heap;
    bool has_risen = peak > heap->peak + 1 && peak > used && !tracker->is_baseline;

    heap->peak = MAX(MAX(heap->peak + 1, peak), used) - 1;
    heap->used = used ? used - 1 : heap->used;
    if (has_risen && tracker->on_heap)
        tracker->on_heap(tracker->observer, tracked, context, peak - 1);
    if (used && tracker->on_heap)
        tracker->on_heap(tracker->observer, tracked, context, used - 1);
}

/* Blocks that a collector frees are not seen one by one: they are what was allocated and is gone.
 * The count of allocations is the older, so this is never too high. */
void context_heaps_derive_frees(const struct stats_tracker *tracker, struct context *context)
{
    struct context_stats *stats = &context->stats;
    const char *const *names = tracker->slots.names;

    if (!runtimes[context->runtime]->contexts_have_own_heaps ||
        !(tracker->slots.counted >> SLOT_ALLOCS & 1) || context->first_objects == UNKNOWN ||
        stats->heap.objects == UNKNOWN || (stats->lower_bounds & LOWER_BOUND_HEAP))
        return;

    u64 had =
        context->first_objects +
        measure_value(measures_find(&stats->usage.measures, MEASURE_COUNTER, names[SLOT_ALLOCS]));
    struct measure *frees =
        measures_get(&stats->usage.measures, MEASURE_COUNTER, names[SLOT_FREES]);

    frees->value = MAX(frees->value, had - MIN(had, stats->heap.objects));
}

void context_heaps_add_history(struct context *context)
{
    if (context->stats.heap.used != UNKNOWN)
        history_add(&context->stats.history, context->stats.heap.used);
}
