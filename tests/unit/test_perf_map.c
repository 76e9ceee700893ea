#include "unit.h"

#include "base/buffer.h"
#include "target/perf_map.h"

#include <stdio.h>

#define ADDRESSES 60
#define LINES 80

struct listed {
    u64 start, end, line_end;
    char name[8];
};

static const char *text_of(struct perf_map *map, u32 name)
{
    return name == TABLE_NONE ? "none" : table_key(&map->names, name, NULL);
}

static void check_address(struct perf_map *map, const struct listed *lines, u64 address, u64 size)
{
    const char *expected = NULL;
    bool is_sole = true;

    for (const struct listed *line = lines; line < lines + LINES; line++) {
        if (address < line->start || address >= line->end || (expected && line->line_end > size))
            continue;
        is_sole &= !expected || !strcmp(expected, line->name);
        expected = line->name;
    }
    expected = expected ?: "none";
    assert_string_equal(text_of(map, perf_map_find(map, address, size)), expected);
    assert_string_equal(text_of(map, perf_map_find_sole(map, address, size)),
                        is_sole ? expected : "none");
}

TEST(names_do_not_depend_on_the_order_of_samples)
{
    unsigned seed = 1;

    for (int round = 0; round < 200; round++) {
        struct listed lines[LINES];
        struct perf_map map = {0};
        struct buffer text = {0};

        for (struct listed *line = lines; line < lines + LINES; line++) {
            line->start = rand_r(&seed) % ADDRESSES;
            line->end = line->start + 1 + rand_r(&seed) % 4;
            snprintf(line->name, sizeof(line->name), "f%d", rand_r(&seed) % 5);
            buffer_printf(&text, "%lx %lx %s\n", line->start, line->end - line->start, line->name);
            line->line_end = text.size;
        }
        perf_map_parse(&map, buffer_text(&text), text.size);
        for (int sample = 0; sample < 100; sample++)
            check_address(&map, lines, rand_r(&seed) % ADDRESSES, rand_r(&seed) % text.size);
        perf_map_free(&map);
        buffer_free(&text);
    }
}

RUN_TESTS(cmocka_unit_test(names_do_not_depend_on_the_order_of_samples))
