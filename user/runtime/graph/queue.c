#include "runtime/graph/queue.h"

#include "arch.h"

#define DIGIT_BITS 11
#define PAGE_BITS 36
#define SHORT_BATCH 512

struct batch *queue_take(struct reference_queue *queue, struct batch *batch)
{
    *(batch->older ? &batch->older->newer : &queue->oldest) = batch->newer;
    *(batch->newer ? &batch->newer->older : &queue->newest) = batch->older;
    queue->count -= batch->all.count;
    return batch;
}

void batch_free(struct batch *batch)
{
    array_free(&batch->all);
    free(batch);
}

void queue_free(struct reference_queue *queue)
{
    for (struct batch *batch = queue->oldest, *next; batch; batch = next) {
        next = batch->newer;
        batch_free(batch);
    }
    *queue = (struct reference_queue){0};
}

void queue_add(struct reference_queue *queue, struct reference reference, u64 level,
               size_t batch_size)
{
    if (!queue->newest || queue->newest->level != level || queue->newest->all.count >= batch_size) {
        struct batch *batch = alloc_zeroed(sizeof(*batch));

        *batch = (struct batch){.older = queue->newest, .level = level};
        *(queue->newest ? &queue->newest->newer : &queue->oldest) = batch;
        queue->newest = batch;
    }
    array_push(&queue->newest->all, reference);
    queue->count++;
}

static u64 key_of(const struct reference *reference)
{
    return (u64)reference->path << PAGE_BITS | (u64)reference->address / SMALLEST_PAGE_SIZE;
}

static int by_key(const void *left, const void *right)
{
    return ORDER(key_of(left), key_of(right));
}

static void sort_by_digit(const struct batch *from, struct reference *to, int shift)
{
    size_t places[1 << DIGIT_BITS] = {0};

    array_for_each (reference, &from->all)
        places[(key_of(reference) >> shift) % COUNT_OF(places)]++;
    for (size_t digit = 0, place = 0; digit < COUNT_OF(places); digit++) {
        place += places[digit];
        places[digit] = place - places[digit];
    }
    array_for_each (reference, &from->all)
        to[places[(key_of(reference) >> shift) % COUNT_OF(places)]++] = *reference;
}

/* By digits, as comparing would take a third of a walk, and ever more of a larger one. */
void batch_sort(struct batch *batch)
{
    if (batch->all.count < SHORT_BATCH) {
        array_sort(&batch->all, by_key);
        return;
    }

    SCOPED struct reference *spare = alloc_resize(NULL, batch->all.count * sizeof(*spare));
    u64 differing = 0;

    batch->all.capacity = batch->all.count;
    array_for_each (reference, &batch->all)
        differing |= key_of(reference) ^ key_of(batch->all.items);
    while (differing) {
        int shift = __builtin_ctzll(differing);
        struct reference *sorted = spare;

        sort_by_digit(batch, sorted, shift);
        spare = batch->all.items;
        batch->all.items = sorted;
        differing &= ~(((1ULL << DIGIT_BITS) - 1) << shift);
    }
}
