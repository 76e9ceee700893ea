#include "unit.h"

#include "base/array.h"
#include "base/clock.h"
#include "base/ranges.h"
#include "base/units.h"
#include "profile/statistics.h"
#include "profile/timeline.h"

#define ADDRESSES 200

TEST(ranges_equal_an_array)
{
    struct ranges ranges = {.value_size = sizeof(u64)};
    u64 plain[ADDRESSES] = {0};
    unsigned seed = 1;

    for (int round = 0; round < 5000; round++) {
        u64 start = rand_r(&seed) % ADDRESSES, value = rand_r(&seed) % 4;
        u64 length = rand_r(&seed) % 30, end = MIN(start + length, ADDRESSES);
        size_t runs = 0;

        if (value)
            ranges_set(&ranges, start, end, &value);
        else
            ranges_clear(&ranges, start, end);
        for (u64 at = start; at < end; at++)
            plain[at] = value;
        for (u64 at = 0; at < ADDRESSES; at++) {
            const struct range *first = ranges_first(&ranges, at, ADDRESSES);

            assert_int_equal(first && first->start <= at ? first->value[0] : 0, plain[at]);
            runs += plain[at] && (!at || plain[at - 1] != plain[at]);
        }
        assert_int_equal(ranges.count, runs);
    }
    ranges_free(&ranges);
}

TEST(a_long_timeline_keeps_a_short_peak)
{
    static struct timeline timeline;
    const struct series_values *values = &timeline.series[SERIES_COMMITTED];

    timeline_record(&timeline, SERIES_COMMITTED, 0, 10);
    timeline_record(&timeline, SERIES_COMMITTED, 1000 * NS_PER_SECOND, 99);
    timeline_record(&timeline, SERIES_COMMITTED, 1000 * NS_PER_SECOND + 1, 20);
    timeline_record(&timeline, SERIES_COMMITTED, 86400 * NS_PER_SECOND, 5);

    size_t peak_step = 1000 * NS_PER_SECOND / timeline.step_ns;

    assert_in_range(values->count, TIMELINE_STEPS / 2, TIMELINE_STEPS);
    for (size_t step = 0; step < values->count; step++)
        assert_int_equal(values->highest[step], step < peak_step    ? 10
                                                : step == peak_step ? 99
                                                                    : 20);
    assert_int_equal(values->peak_ns, 1000 * NS_PER_SECOND);
    assert_int_equal(values->last, 5);
}

TEST(a_history_keeps_the_last_readings_of_any_size)
{
    struct history history = {0};
    u64 all[200];

    for (size_t count = 1; count <= COUNT_OF(all); count++) {
        history_add(&history,
                    all[count - 1] = count < 40 ? 300 : count % 3 * (1ULL << (count - 40) / 3));
        assert_int_equal(history.count, MIN(count, HISTORY_LENGTH));
        for (size_t i = 0; i < history.count; i++)
            assert_int_equal(history_at(&history, i), all[count - history.count + i]);
    }
    free(history.readings);
}

TEST(sizes)
{
    static const struct {
        const char *text;
        u64 bytes;
    } good[] = {{"0", 0},           {"100B", 100},     {"1k", 1024},       {"2KB", 2048},
                {"512KiB", 524288}, {"1.5m", 3 << 19}, {"3 mib", 3 << 20}, {"4G", 4ULL << 30}};
    static const char *const bad[] = {"",   "K",   "-1",   "1.5", "1Ki", "1KiBB",
                                      "1x", "1e3", "0x10", "1iB", "1 ",  "99999999999G"};
    u64 bytes;

    for (size_t i = 0; i < COUNT_OF(good); i++) {
        assert_true(units_parse_size(good[i].text, &bytes));
        assert_int_equal(bytes, good[i].bytes);
    }
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_false(units_parse_size(bad[i], &bytes));
}

RUN_TESTS(cmocka_unit_test(ranges_equal_an_array),
          cmocka_unit_test(a_long_timeline_keeps_a_short_peak),
          cmocka_unit_test(a_history_keeps_the_last_readings_of_any_size), cmocka_unit_test(sizes))
