#include "unit.h"

#include "stack/traces.h"

TEST(a_trace_keeps_any_number_of_labels_in_order)
{
    static const char *const keys[] = {"context", "phase", "state", "task", "tier"};
    struct traces traces = {0};
    u32 id = traces_add(&traces, (struct trace){1, NO_LABELS, 2});
    size_t count = 0;

    for (size_t i = 0; i < COUNT_OF(keys); i++)
        id = traces_with_label(&traces, id, (struct label){keys[i], keys[COUNT_OF(keys) - 1 - i]});
    for (struct label label = {0};
         traces_next_label(&traces, traces_get(&traces, id).labels, &label);)
        assert_string_equal(label.key, keys[count++ % COUNT_OF(keys)]);
    assert_int_equal(count, COUNT_OF(keys));
    assert_string_equal(traces_label(&traces, id, "task"), "phase");
    assert_string_equal(traces_label(&traces, id, "pod"), "");
    traces_free(&traces);
}

TEST(equal_traces_are_one_and_an_empty_label_is_none)
{
    struct traces traces = {0};
    u32 bare = traces_add(&traces, (struct trace){1, NO_LABELS, 2});
    u32 in_gc = traces_with_label(&traces, bare, (struct label){"phase", "gc"});

    assert_int_not_equal(in_gc, bare);
    assert_int_equal(traces_with_label(&traces, bare, (struct label){"phase", "gc"}), in_gc);
    assert_int_equal(traces_with_label(&traces, in_gc, (struct label){"context", ""}), in_gc);
    traces_free(&traces);
}

RUN_TESTS(cmocka_unit_test(a_trace_keeps_any_number_of_labels_in_order),
          cmocka_unit_test(equal_traces_are_one_and_an_empty_label_is_none))
