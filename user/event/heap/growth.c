/* Shares the growth of each class of sizes among the survivors in it. */
#include "event/heap/survivors.h"

/* Survivors are a sample, and may have stood for up to this many times as much. Growth beyond that
 * is of blocks that no window has seen. */
#define MOST_UNDERESTIMATE 3

#define SETTLED_AGE (2 * NS_PER_SECOND)

/* The better evidence of a leak is served first. */
enum evidence {
    UNCHANGED,
    CHANGED, /* by the program, or it is another block at the same address */
    YOUNG,
    EVIDENCE_COUNT,
    NO_EVIDENCE = EVIDENCE_COUNT,
};

struct class_share {
    double estimated[EVIDENCE_COUNT]; /* blocks */
    double scale[EVIDENCE_COUNT];
};

static enum evidence evidence_of(const struct survivor *survivor, u32 omitted_group)
{
    if (survivor->is_early || !survivor->size_class || survivor->group == omitted_group)
        return NO_EVIDENCE;
    if (survivor->is_young)
        return survivor->has_changed ? NO_EVIDENCE : YOUNG;
    return survivor->has_changed ? CHANGED : UNCHANGED;
}

/* A survivor stands for the blocks of a whole rest, and for its share of the time since the last
 * window. A recent one may yet be freed, and so counts for less. */
static double blocks_vouched_for(const struct surviving_heap *heap, const struct survivor *survivor)
{
    u64 age = heap->counted_at - MIN(heap->counted_at, survivor->time);

    if (survivor->is_early)
        return survivor->count;
    return survivor->count * (double)MIN(age, SETTLED_AGE) / SETTLED_AGE *
           (heap->covered_ns
                ? (double)(heap->counted_at - heap->first_counted_at) / (double)heap->covered_ns
                : 1);
}

/* Returns the blocks that are left over. */
static double share_class(struct class_share *share, double blocks)
{
    for (int evidence = 0; share && evidence < EVIDENCE_COUNT && blocks > 0; evidence++) {
        double estimated = share->estimated[evidence];
        double given = blocks <= MOST_UNDERESTIMATE * estimated ? blocks : estimated;

        share->scale[evidence] = estimated > 0 ? given / estimated : 0;
        blocks -= given;
    }
    return blocks;
}

static struct block_sums share_classes(const struct surviving_heap *heap, struct table *shares)
{
    struct block_sums unseen = {0};

    for (EACH_ID(id, &heap->latest)) {
        u32 size_class = table_u32_key(&heap->latest, id);
        const struct class_count *now = table_value(&heap->latest, id),
                                 *before = table_get(&heap->first, &size_class, sizeof(size_class));
        double left =
            share_class(table_get(shares, &size_class, sizeof(size_class)),
                        (double)(now->blocks - MIN(now->blocks, before ? before->blocks : 0)));

        unseen.objects += left;
        unseen.bytes += left * (double)now->bytes / (double)now->blocks;
    }
    return unseen;
}

void growth_share_out(const struct surviving_heap *heap, struct engine *engine, u32 omitted_group,
                      struct estimate_sink sink)
{
    SCOPED_TABLE struct table shares = TABLE_OF(struct class_share);

    array_for_each (survivor, &heap->survivors) {
        enum evidence evidence = evidence_of(survivor, omitted_group);

        if (evidence != NO_EVIDENCE)
            ((struct class_share *)table_put(&shares, &survivor->size_class, sizeof(u32), NULL))
                ->estimated[evidence] += blocks_vouched_for(heap, survivor);
    }
    sink.take(sink.context,
              engine_marker_trace(engine,
                                  threads_of_process(&engine->model->threads, heap->process),
                                  MARKER_BETWEEN_WINDOWS),
              share_classes(heap, &shares));
    array_for_each (survivor, &heap->survivors) {
        enum evidence evidence = evidence_of(survivor, omitted_group);
        const struct class_share *share = table_get(&shares, &survivor->size_class, sizeof(u32));
        double count = blocks_vouched_for(heap, survivor) *
                       (evidence != NO_EVIDENCE ? share->scale[evidence]
                                                : survivor->is_early && survivor->size_class);

        if (count > 0)
            sink.take(sink.context,
                      block_owner_trace(
                          engine, (struct block_owner){heap->process->image, survivor->stack}),
                      (struct block_sums){count, count * (double)survivor->size});
    }
}
