#include "unit.h"

#include "profile/moments.h"

#define TICK_NS 10101010ULL
#define TICKS_IN_AN_HOUR (3600ULL * 99)

/* Stack 1 has a third of the ticks in the first half, and none later. Stack 2 has one wait. */
TEST(an_hour_of_two_threads_keeps_its_total_and_shares_in_bounded_space)
{
    const u64 wait_ns = 500 * TICK_NS;
    struct moments moments = {0};
    u64 seed = 1, ns[3] = {0}, last_of_first = 0;

    moments_add(&moments, (struct moment){TICK_NS, wait_ns, .what = 2, .thread = 2});
    for (u64 tick = 0; tick < 2 * TICKS_IN_AN_HOUR; tick++) {
        bool is_first = tick < TICKS_IN_AN_HOUR && next_random(&seed) % 3 == 0;

        moments_add(&moments, (struct moment){tick / 2 * TICK_NS, TICK_NS, .what = is_first,
                                              .thread = tick % 2});
        assert_true(moments.all.count <= MAX_MOMENTS);
    }
    array_for_each (moment, &moments.all) {
        ns[moment->what] += moment->ns;
        last_of_first = MAX(last_of_first, moment->what == 1 ? moment->start_ns : 0);
    }
    assert_int_equal(ns[2], wait_ns);
    assert_int_equal(ns[0] + ns[1], 2 * TICKS_IN_AN_HOUR * TICK_NS);
    assert_in_range(ns[1] / TICK_NS, TICKS_IN_AN_HOUR * 32 / 100, TICKS_IN_AN_HOUR * 35 / 100);
    assert_true(last_of_first <= TICKS_IN_AN_HOUR / 2 * TICK_NS);
    assert_in_range(moments.step_ns, TICK_NS, 12 * TICK_NS);
    moments_clear(&moments);
}

TEST(short_calls_are_left_out_and_counted)
{
    const u64 count = 3ULL * MAX_MOMENTS;
    struct moments moments = {.are_calls = true};

    for (u64 i = 0; i < count; i++)
        moments_add(&moments, (struct moment){i * TICK_NS, .ns = i % 8 ? 1000 : TICK_NS});
    assert_int_equal(moments.all.count, count / 8);
    assert_int_equal(moments.left_out, count - count / 8);
    moments_clear(&moments);
}

RUN_TESTS(cmocka_unit_test(an_hour_of_two_threads_keeps_its_total_and_shares_in_bounded_space),
          cmocka_unit_test(short_calls_are_left_out_and_counted))
