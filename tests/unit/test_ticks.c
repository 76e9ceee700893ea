/* When ticks fall, on a simulated clock, and which of them count. */
#include "unit.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "kernel/tick_plan.h"

#define JOBS 4
#define RESTART_DELAY_NS 250000

/* Each period begins with four equal jobs, which fill a fifth of it. */
struct timer {
    u64 period_ns;
    u64 phase_ns;
    u64 hits[JOBS];
    u64 ticks;
};

static void tick(struct timer *timer, u64 time)
{
    u64 job = (time + timer->phase_ns) % timer->period_ns / (timer->period_ns / 5 / JOBS);

    timer->ticks++;
    if (job < JOBS)
        timer->hits[job]++;
}

static void simulate(struct timer *timer, u32 frequency, u64 seconds, unsigned short seed)
{
    struct tick_dice dice = {{seed, seed * 7919, seed * 31}};
    struct tick_plan plan = {0};

    for (u64 now = NS_PER_SECOND, last = now + seconds * NS_PER_SECOND; now < last;) {
        u64 end = now + tick_plan_stretch_ns(&dice, frequency);

        tick_plan_advance(&plan, &dice, frequency, now, end);
        now = MIN(end + RESTART_DELAY_NS, last);
        for (int clock = 0; clock < CLOCKS_PER_CPU; clock++)
            for (u64 time = plan.start; (time += plan.periods[clock]) <= now;)
                tick(timer, time);
    }
}

TEST(no_timer_locks_onto_the_ticks)
{
    const u64 periods_us[] = {1000000, 100000, 30303, 10101, 10000, 5050, 1000};
    const u64 seconds = 200, frequency = 99, expected = seconds * frequency / 5 / JOBS;
    const u64 four_deviations = 126;
    u64 phases = 0;

    for (size_t i = 0; i < COUNT_OF(periods_us); i++) {
        for (unsigned short seed = 1; seed <= 10; seed++) {
            struct timer timer = {
                periods_us[i] * 1000, next_random(&phases) % NS_PER_SECOND, {0}, 0};

            simulate(&timer, frequency, seconds, seed);
            for (int job = 0; job < JOBS; job++)
                assert_in_range(timer.hits[job], expected - four_deviations,
                                expected + four_deviations);
        }
    }
}

/* In a short run, one stretch that is in step with the timer weighs much. */
TEST(short_runs_on_a_timer_are_seldom_far_off)
{
    const u64 periods_us[] = {30303, 10101};
    const u64 seconds = 4, frequency = 99, runs = 5000;
    const u64 five_deviations_above = 42;
    u64 phases = 0, far_off = 0;

    for (size_t i = 0; i < COUNT_OF(periods_us); i++) {
        for (unsigned short seed = 1; seed <= runs; seed++) {
            struct timer timer = {
                periods_us[i] * 1000, next_random(&phases) % NS_PER_SECOND, {0}, 0};

            simulate(&timer, frequency, seconds, seed);
            for (int job = 0; job < JOBS; job++)
                far_off += timer.hits[job] > five_deviations_above;
        }
    }
    assert_in_range(far_off, 0, COUNT_OF(periods_us) * runs / 1000);
}

TEST(the_rate_is_the_one_asked_for)
{
    const u32 frequencies[] = {1, 2, 3, 7, 19, 99, 1000, 10000};
    const u64 seconds = 100;

    for (size_t i = 0; i < COUNT_OF(frequencies); i++) {
        struct timer timer = {.period_ns = NS_PER_SECOND};
        u64 expected = seconds * frequencies[i];

        simulate(&timer, frequencies[i], seconds, 1);
        assert_in_range(timer.ticks, expected - 3 - expected / 1000, expected + 3);
    }
}

TEST(ticks_that_never_came_are_counted)
{
    struct clock_timing clock = {0};

    assert_int_equal(tick_count_missed(&clock, 100, 1000, 1), 0);
    assert_int_equal(tick_count_missed(&clock, 100, 1100, 1), 0);
    assert_int_equal(tick_count_missed(&clock, 100, 1500, 250), 3);
    /* The two that the delay overran are the caller's to count. */
    assert_int_equal(tick_count_missed(&clock, 100, 1800, 1), 0);
    /* A restart is no gap. */
    assert_int_equal(tick_count_missed(&clock, 130, 2500, 1), 0);
    /* Parts of a period add up. */
    assert_int_equal(tick_count_missed(&clock, 130, 2710, 1), 0);
    assert_int_equal(tick_count_missed(&clock, 130, 2920, 1), 1);
}

TEST(late_ticks_are_dropped_for_as_much_time_as_was_stolen)
{
    const u64 tick_ns = 1000;
    struct tick_timing timing = {0};
    u64 stolen_ns = 1, dropped = 0;

    for (int i = 0; i < 100; i++)
        assert_false(tick_was_stolen(&timing, stolen_ns, tick_ns, 0));
    for (int i = 0; i < 1000; i++)
        dropped += tick_was_stolen(&timing, stolen_ns += tick_ns / 4, tick_ns, 0);
    assert_in_range(dropped, 249, 251);
}

RUN_TESTS(cmocka_unit_test(no_timer_locks_onto_the_ticks),
          cmocka_unit_test(short_runs_on_a_timer_are_seldom_far_off),
          cmocka_unit_test(the_rate_is_the_one_asked_for),
          cmocka_unit_test(ticks_that_never_came_are_counted),
          cmocka_unit_test(late_ticks_are_dropped_for_as_much_time_as_was_stolen))
