#include "unit.h"

#include "stack/merge.h"

/* Stacks are written leaf first, a letter a frame. Native frame N has its stack pointer at
 * 100 * (N + 1); E is an evaluator, S a signal trampoline. In a script stack, a digit after a
 * frame makes it an entry that lies in that native frame, and '|' one with no address. */
static void check(const char *natives, enum walk_status native_status, const char *scripts,
                  enum walk_status script_status, const char *expected)
{
    struct frame native_frames[16] = {0}, script_frames[16] = {0};
    struct walk native = {native_frames, 0, native_status},
                script = {script_frames, 0, script_status};
    const struct frame *merged[32];
    char result[33] = "";

    for (const char *letter = natives; *letter; letter++, native.count++)
        native_frames[native.count] = (struct frame){
            .object = (u8)*letter,
            .stack_address = 100 * (native.count + 1),
            .runtime = *letter == 'E',
            .flags = *letter == 'E'   ? FRAME_EVALUATOR
                     : *letter == 'S' ? FRAME_SIGNAL
                                      : 0,
        };
    for (const char *letter = scripts; *letter; letter++) {
        if (*letter >= 'a' && *letter <= 'z') {
            script_frames[script.count++].object = (u8)*letter;
            continue;
        }
        script_frames[script.count - 1].flags = FRAME_ENTRY;
        script_frames[script.count - 1].stack_address =
            *letter == '|' ? 0 : 100 * (*letter - '0') + 150;
    }
    for (size_t i = merge_stacks(&native, &script, merged); i--;)
        result[i] = (char)merged[i]->object;
    assert_string_equal(result, expected);
}

TEST(entries_go_inside_the_frame_that_holds_their_address)
{
    check("AEBEM", WALK_COMPLETE, "ab1c3", WALK_COMPLETE, "AabEBcEM");
    check("EBEM", WALK_COMPLETE, "c2", WALK_COMPLETE, "EBcEM");
    check("ASEM", WALK_COMPLETE, "a1", WALK_COMPLETE, "aASEM");
}

TEST(entries_without_addresses_pair_in_order)
{
    check("AEBEM", WALK_COMPLETE, "a|b|", WALK_COMPLETE, "AaEBbEM");
    check("EBEM", WALK_COMPLETE, "b|", WALK_COMPLETE, "EBbEM");
}

TEST(the_script_stack_survives_a_failed_unwind)
{
    check("AB", WALK_NO_UNWIND_INFO, "ab5c7", WALK_COMPLETE, "ABabc");
    check("AEB", WALK_TRUNCATED, "a|b|c|", WALK_COMPLETE, "AaEBbc");
    check("", WALK_BAD_FRAME, "a|", WALK_COMPLETE, "a");
}

TEST(a_cut_script_stack_ends_the_result)
{
    check("AEM", WALK_COMPLETE, "abc", WALK_TRUNCATED, "Aabc");
    check("AEM", WALK_COMPLETE, "", WALK_NOT_ATTACHED, "AEM");
}

TEST(a_flat_interpreter_has_many_entries_in_one_frame)
{
    check("ABM", WALK_COMPLETE, "a1b1c1", WALK_COMPLETE, "AabcBM");
}

RUN_TESTS(cmocka_unit_test(a_flat_interpreter_has_many_entries_in_one_frame),
          cmocka_unit_test(entries_go_inside_the_frame_that_holds_their_address),
          cmocka_unit_test(entries_without_addresses_pair_in_order),
          cmocka_unit_test(the_script_stack_survives_a_failed_unwind),
          cmocka_unit_test(a_cut_script_stack_ends_the_result))
