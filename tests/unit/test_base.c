#include "unit.h"

#include "base/table.h"
#include "base/text.h"
#include "base/units.h"
#include "kernel/support.h"
#include "target/members.h"

TEST(a_table_counts_as_an_array_does)
{
    static u32 counts[5000];
    struct table table = TABLE_OF(u32);
    u64 seed = 7;

    for (int i = 0; i < 100000; i++) {
        u32 key[3] = {next_random(&seed) % COUNT_OF(counts)};
        bool added;
        u32 *count = table_put(&table, key, 4 + key[0] % 9, &added);

        assert_int_equal(added, counts[key[0]] == 0);
        assert_int_equal(++*count, ++counts[key[0]]);
    }
    assert_null(table_get(&table, "absent", 6));
    table_free(&table);
}

TEST(nearby_addresses_and_counters_do_not_hash_alike)
{
    struct table seen = {0};

    for (u64 address = 0x7f0000001000; address < 0x7f0000003000; address += 16)
        for (u64 counter = 0; counter < 512; counter++)
            table_intern(&seen, &(u64){hash_mix(address, counter)}, sizeof(u64), NULL);
    assert_int_equal(table_count(&seen), 512 * 512);
    table_free(&seen);
}

static void check_text(void (*add)(struct buffer *, const char *), const char *in, const char *out)
{
    struct buffer buffer = {0};

    add(&buffer, in);
    assert_string_equal(buffer_text(&buffer), out);
    buffer_free(&buffer);
}

TEST(text_is_made_safe)
{
    check_text(text_add_valid, "aé作𠮷", "aé作𠮷");
    check_text(text_add_valid, "cut \xe4\xbd", "cut \ufffd\ufffd");
    check_text(text_add_valid, "\xc0\xaf\xed\xa0\x80", "\ufffd\ufffd\ufffd\ufffd\ufffd");
    check_text(text_add_printable, "\033[1m\n\xc2\x9b\xe2\x80\xa8", "\\x1b[1m\\x0a\\x9b\\u2028");
    check_text(text_add_json, "</a>\"\\", "\"\\u003c/a\\u003e\\u0022\\u005c\"");
}

TEST(durations)
{
    const char *wrong[] = {"", "s", "-1", "1e3", "0x10", "inf", "1.2.3", "1 s", "99999999999h"};
    u64 ns;

    assert_true(units_parse_duration("500ms", &ns) && ns == 500000000);
    assert_true(units_parse_duration("1.5", &ns) && ns == 1500000000);
    assert_true(units_parse_duration("5M", &ns) && ns == 300000000000);
    for (size_t i = 0; i < COUNT_OF(wrong); i++)
        assert_false(units_parse_duration(wrong[i], &ns));
}

TEST(kernel_versions)
{
    assert_true(
        kernel_version_is_safe("6.1.0-18-amd64", "#1 SMP Debian 6.1.76-1 (2024-02-01)", ""));
    assert_false(
        kernel_version_is_safe("6.1.0-9-amd64", "#1 SMP Debian 6.1.27-1 (2023-05-08)", ""));
    assert_false(
        kernel_version_is_safe("6.2.0-39-generic", "#40", "Ubuntu 6.2.0-39.40-generic 6.2.16\n"));
    assert_true(
        kernel_version_is_safe("6.3.0-7-generic", "#7", "Ubuntu 6.3.0-7.7-generic 6.3.13\n"));
    assert_true(kernel_version_is_safe("5.14.0-570.el9", "", ""));
    assert_false(kernel_version_is_safe("5.19.0", "", ""));
    assert_false(kernel_version_is_safe("6.0.19", "", ""));
    assert_false(kernel_version_is_safe("6.3.9", "", ""));
    assert_true(kernel_version_is_safe("6.10-rc1", "", ""));
    assert_true(kernel_version_is_safe("7.0.0", "", ""));
}

static void assert_unit(const char *cgroups, const char *expected)
{
    SCOPED char *unit = cgroup_unit(cgroups);

    assert_string_equal(unit ?: "", expected);
}

TEST(units_of_cgroups)
{
    assert_unit("0::/system.slice/a.slice/a@1.service/fake.service\n", "a@1.service");
    assert_unit("0::/../../../init.scope\n", "init.scope");
    assert_unit("2:cpu:/b.service\n1:name=systemd:/system.slice/c.service\n0::/\n", "c.service");
    assert_unit("0::/kubepods/pod1/fake.service\n", "");
    assert_unit("0::/system.slice\n", "");
    assert_unit("0", "");
}

TEST(half_a_surrogate_pair_takes_no_other_character_with_it)
{
    const u16 units[] = {0xd83d, 'a', 0xd83d, 0xde00, 0xde00, 0xd83d};
    SCOPED struct buffer text = {0};

    text_add_units(&text, units, sizeof(units), sizeof(*units));
    assert_string_equal(buffer_text(&text), "\ufffd"
                                            "a\U0001f600\ufffd\ufffd");
}

TEST(a_sort_by_a_word_is_stable)
{
    unsigned seed = 1;

    for (int round = 0; round < 200; round++) {
        SCOPED ARRAY(struct {
            size_t place;
            u64 word;
        }) items = {0};
        SCOPED u64 *words = alloc_zeroed(round * sizeof(*words));

        for (int i = 0; i < round; i++) {
            words[i] = (u64)(rand_r(&seed) % 50) << rand_r(&seed) % (round % 64 + 1);
            array_push(&items, {i, words[i]});
        }
        array_sort_by(&items, word);
        array_for_each (item, &items) {
            assert_int_equal(item->word, words[item->place]);
            assert_true(item == items.items || item[-1].word < item->word ||
                        (item[-1].word == item->word && item[-1].place < item->place));
        }
    }
}

RUN_TESTS(cmocka_unit_test(half_a_surrogate_pair_takes_no_other_character_with_it),
          cmocka_unit_test(a_sort_by_a_word_is_stable),
          cmocka_unit_test(nearby_addresses_and_counters_do_not_hash_alike),
          cmocka_unit_test(a_table_counts_as_an_array_does), cmocka_unit_test(text_is_made_safe),
          cmocka_unit_test(durations), cmocka_unit_test(kernel_versions),
          cmocka_unit_test(units_of_cgroups))
