#include "unit.h"

#include "stack/stacks.h"

/* A whole walk of compiled frames, each of which stands for three functions. */
static enum walk_status status_of_inlined(size_t count)
{
    struct frame frames[MAX_NATIVE_FRAMES];
    struct script_function read = {0}, *part = &read;
    struct functions functions = {0};
    struct stacks stacks = {.choice = FRAMES_MIXED, .functions = &functions};

    functions_init(&functions);
    for (int i = 0; i < 2; i++)
        part = part->inlined_into = alloc_zeroed(sizeof(*part));

    u64 key = functions_add(&functions, RUNTIME_hotspot, &read);
    struct walks walks = {.native = {frames, count, WALK_COMPLETE},
                          .script.status = WALK_COMPLETE,
                          .compiled_count = count};

    for (size_t i = 0; i < count; i++)
        frames[i] = (struct frame){.object = key, .kind = FRAME_SCRIPT};
    stacks_intern(&stacks, &walks);

    enum walk_status status = stacks_status(&stacks, &walks);

    stacks_free(&stacks);
    functions_free(&functions);
    return status;
}

TEST(a_stack_that_inlined_calls_make_too_deep_counts_as_cut)
{
    assert_int_equal(status_of_inlined(810), WALK_COMPLETE);
    assert_int_equal(status_of_inlined(811), WALK_TRUNCATED);
}

RUN_TESTS(cmocka_unit_test(a_stack_that_inlined_calls_make_too_deep_counts_as_cut))
