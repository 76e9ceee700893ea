#include "unit.h"

#include "base/table.h"

#define KEYS 300

TEST(removal_keeps_the_other_keys_and_reuses_ids)
{
    struct table table = {.value_size = sizeof(u32), .frees_singly = true};
    u32 *places[KEYS] = {0}, present = 0;
    u64 seed = 11;

    for (int i = 0; i < 100000; i++) {
        u32 key = next_random(&seed) % KEYS;

        assert_ptr_equal(table_get(&table, &key, sizeof(key)), places[key]);
        if (places[key])
            table_remove(&table, table_find(&table, &key, sizeof(key)));
        present += places[key] ? -1 : 1;
        places[key] = places[key] ? NULL : table_put(&table, &key, sizeof(key), NULL);
        assert_int_equal(table_size(&table), present);
    }
    assert_true(table_count(&table) <= KEYS);
    for (EACH_ID(id, &table))
        present--;
    assert_int_equal(present, 0);
    table_free(&table);
}

static bool is_even(void *context, const void *key, void *value)
{
    (void)context, (void)value;
    return *(const u32 *)key % 2 == 0;
}

TEST(a_sweep_keeps_order_and_values)
{
    for (int frees_singly = 0; frees_singly < 2; frees_singly++) {
        struct table table = {.value_size = sizeof(u32), .frees_singly = frees_singly};
        u32 *places[KEYS];

        for (u32 key = 0; key < KEYS; key++)
            *(places[key] = table_put(&table, &key, sizeof(key), NULL)) = key + 1;
        table_sweep(&table, is_even, NULL);
        assert_int_equal(table_count(&table), KEYS / 2);
        for (u32 key = 0; key < KEYS; key++)
            assert_int_equal(table_find(&table, &key, sizeof(key)), key % 2 ? TABLE_NONE : key / 2);
        for (u32 id = 0; id < KEYS / 2; id++) {
            assert_int_equal(*(u32 *)table_value(&table, id), 2 * id + 1);
            assert_true(!frees_singly || table_value(&table, id) == places[2 * id]);
        }
        table_free(&table);
    }
}

RUN_TESTS(cmocka_unit_test(removal_keeps_the_other_keys_and_reuses_ids),
          cmocka_unit_test(a_sweep_keeps_order_and_values))
