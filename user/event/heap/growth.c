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
    double likely[EVIDENCE_COUNT];    /* the same, if the recent ones of keepers stay too */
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

static double settledness(const struct surviving_heap *heap, const struct survivor *survivor)
{
    return (double)MIN(heap->counted_at - MIN(heap->counted_at, survivor->time), SETTLED_AGE) /
           SETTLED_AGE;
}

/* A survivor stands for the blocks of a whole rest, and for its share of the time since the last
 * window. */
static double blocks_stood_for(const struct surviving_heap *heap, const struct survivor *survivor)
{
    return survivor->count *
           (heap->covered_ns
                ? (double)(heap->counted_at - heap->first_counted_at) / (double)heap->covered_ns
                : 1);
}

/* A recent survivor may yet be freed, and so counts for less. But its window may stand for most of
 * a short run. So if its stack is a keeper, one that has a settled block in that class, it counts
 * in full towards what the survivors can account for. */
static void estimate_classes(const struct surviving_heap *heap, u32 omitted_group,
                             struct table *shares)
{
    SCOPED_TABLE struct table keepers = {0};

    array_for_each (survivor, &heap->survivors)
        if (evidence_of(survivor, omitted_group) != NO_EVIDENCE && !survivor->has_changed &&
            settledness(heap, survivor) == 1)
            table_intern(&keepers, (u64[]){survivor->stack, survivor->size_class}, sizeof(u64[2]),
                         NULL);
    array_for_each (survivor, &heap->survivors) {
        enum evidence evidence = evidence_of(survivor, omitted_group);

        if (evidence == NO_EVIDENCE)
            continue;

        struct class_share *share = table_put(shares, &survivor->size_class, sizeof(u32), NULL);
        double blocks = blocks_stood_for(heap, survivor), settled = settledness(heap, survivor);
        bool is_keepers = table_find(&keepers, (u64[]){survivor->stack, survivor->size_class},
                                     sizeof(u64[2])) != TABLE_NONE;

        share->estimated[evidence] += blocks * settled;
        share->likely[evidence] += is_keepers ? blocks : blocks * settled;
    }
}

/* Returns the blocks that are left over. */
static double share_class(struct class_share *share, double blocks)
{
    for (int evidence = 0; share && evidence < EVIDENCE_COUNT && blocks > 0; evidence++) {
        double estimated = share->estimated[evidence];
        double given = blocks <= MOST_UNDERESTIMATE * share->likely[evidence] ? blocks : estimated;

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

struct block_sums growth_divide(const struct surviving_heap *heap, u32 omitted_group,
                                double *blocks)
{
    SCOPED_TABLE struct table shares = TABLE_OF(struct class_share);

    estimate_classes(heap, omitted_group, &shares);

    struct block_sums unseen = share_classes(heap, &shares);

    array_for_each (survivor, &heap->survivors) {
        enum evidence evidence = evidence_of(survivor, omitted_group);
        const struct class_share *share = table_get(&shares, &survivor->size_class, sizeof(u32));

        if (evidence != NO_EVIDENCE)
            *blocks++ = blocks_stood_for(heap, survivor) * settledness(heap, survivor) *
                        share->scale[evidence];
        else
            *blocks++ = survivor->is_early && survivor->size_class ? survivor->count : 0;
    }
    return unseen;
}

void growth_share_out(const struct surviving_heap *heap, struct engine *engine, u32 omitted_group,
                      struct estimate_sink sink)
{
    SCOPED double *blocks = alloc_zeroed(heap->survivors.count * sizeof(*blocks));

    sink.take(sink.context,
              engine_marker_trace(engine,
                                  threads_of_process(&engine->model->threads, heap->process),
                                  MARKER_BETWEEN_WINDOWS),
              growth_divide(heap, omitted_group, blocks));
    array_for_each (survivor, &heap->survivors) {
        double count = blocks[survivor - heap->survivors.items];

        if (count > 0)
            sink.take(sink.context,
                      block_owner_trace(
                          engine, (struct block_owner){heap->process->image, survivor->stack}),
                      (struct block_sums){count, count * (double)survivor->size});
    }
}
