#include "unit.h"

#include "base/clock.h"
#include "event/heap/survivors.h"

#define SIZE 4096
#define GROWTH 6000 /* blocks, at one a millisecond */

/* Windows at 0.2 and 5.8 s of a run of 6 s, each with one survivor. Returns the unseen blocks. */
static double divide(u64 first_stack, u64 second_stack, double *blocks)
{
    struct surviving_heap heap = {.first = TABLE_OF(struct class_count),
                                  .latest = TABLE_OF(struct class_count),
                                  .counted_at = 6000 * NS_PER_MS,
                                  .covered_ns = 5800 * NS_PER_MS};
    struct class_count *grown = table_put(&heap.latest, &(u32){SIZE}, sizeof(u32), NULL);

    *grown = (struct class_count){.blocks = GROWTH, .bytes = (u64)GROWTH * SIZE};
    array_push(&heap.survivors, {.time = 200 * NS_PER_MS, first_stack, SIZE, .count = 200, SIZE});
    array_push(&heap.survivors,
               {.time = 5800 * NS_PER_MS, second_stack, SIZE, .count = 5600, SIZE});

    double unseen = growth_divide(&heap, ALL_GROUPS, blocks).objects;

    array_free(&heap.survivors);
    table_free(&heap.latest);
    return unseen;
}

TEST(a_leak_is_found_although_most_of_the_run_has_only_a_recent_window)
{
    double blocks[2];

    assert_float_equal(divide(1, 1, blocks), 0, 1);
    assert_float_equal(blocks[0] + blocks[1], GROWTH, 1);
}

TEST(recent_blocks_alone_do_not_get_the_blame)
{
    double blocks[2];

    assert_true(divide(1, 2, blocks) > 0.85 * GROWTH);
    assert_true(blocks[1] < 0.1 * GROWTH);
}

RUN_TESTS(cmocka_unit_test(a_leak_is_found_although_most_of_the_run_has_only_a_recent_window),
          cmocka_unit_test(recent_blocks_alone_do_not_get_the_blame))
