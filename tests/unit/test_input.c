/* The parsers on damaged bytes: each gives a reason, or a profile that every output can write. */
#include "unit.h"

#include "input/input.h"
#include "output/format.h"
#include "profile/combine.h"

#define ZLIB_CONST
#include <zlib.h>

#define ROUNDS 3000

static const char folded[] =
    "main (app.py:3);work (app.py:9) 30\r\nmain;[truncated];read_[k] 5\n 2\n";

static void write_in_every_format(const struct profile *profile)
{
    static const char *const names[] = {"pprof", "folded", "html", "svg", "speedscope"};
    struct combination sum = {0};

    if (combination_add(&sum, profile, false, NULL) == COMBINED &&
        combination_add(&sum, profile, true, "base") == COMBINED && combination_normalize(&sum)) {
        for (size_t i = 0; i < COUNT_OF(names); i++) {
            struct buffer out = {0};

            assert_int_equal(
                format_named(names[i])->encode(sum.profile, &(struct grouping){0}, &out), 0);
            buffer_free(&out);
        }
    }
    combination_free(&sum);
}

static bool is_accepted(const void *data, size_t size)
{
    void *exact = alloc_copy(data, size); /* so that a sanitizer sees a read past the end */
    struct input input = input_parse(exact, size);
    bool has_profile = input.profile;

    assert_true(has_profile != (input.problem != NULL));
    if (has_profile)
        write_in_every_format(input.profile);
    input_free(&input);
    free(exact);
    return has_profile;
}

static struct buffer gzipped_pprof(void)
{
    struct input input = input_parse(folded, strlen(folded));
    struct buffer out = {0};

    assert_int_equal(pprof_encode(input.profile, NULL, &out), 0);
    input_free(&input);
    return out;
}

static void change_at_random(const void *data, size_t size)
{
    u64 seed = 0;
    int accepted = 0;

    assert_true(is_accepted(data, size));
    for (int round = 0; round < ROUNDS; round++) {
        u8 *copy = alloc_copy(data, size);

        for (int change = 0; change <= round % 3; change++) {
            size_t at = next_random(&seed) % size;

            copy[at] = next_random(&seed) >> (round % 2 ? 56 : 60);
        }
        accepted += is_accepted(copy, round % 5 ? size : next_random(&seed) % size);
        free(copy);
    }
    assert_in_range(accepted, ROUNDS / 50, ROUNDS - ROUNDS / 50);
}

TEST(a_gzipped_file_cut_anywhere_is_refused)
{
    struct buffer file = gzipped_pprof();

    assert_true(is_accepted(file.data, file.size));
    for (size_t size = 1; size < file.size; size++)
        assert_false(is_accepted(file.data, size));
    buffer_free(&file);
}

TEST(changed_pprof)
{
    struct buffer file = gzipped_pprof();
    u8 plain[1024];
    z_stream stream = {.next_in = (const u8 *)file.data,
                       .avail_in = file.size,
                       .next_out = plain,
                       .avail_out = sizeof(plain)};

    assert_int_equal(inflateInit2(&stream, 15 + 16), Z_OK);
    assert_int_equal(inflate(&stream, Z_FINISH), Z_STREAM_END);
    change_at_random(plain, stream.total_out);
    inflateEnd(&stream);
    buffer_free(&file);
}

TEST(changed_folded)
{
    change_at_random(folded, strlen(folded));
}

RUN_TESTS(cmocka_unit_test(a_gzipped_file_cut_anywhere_is_refused), cmocka_unit_test(changed_pprof),
          cmocka_unit_test(changed_folded))
