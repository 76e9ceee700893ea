/* Folded stacks, as flamegraph.pl reads them: "root;...;leaf COUNT", sorted. A comparison has
 * the base's count before the other. */
#include "output/format.h"

#include "base/text.h"
#include "profile/describe.h"

static void add_name(struct buffer *line, const char *name)
{
    if (line->size)
        buffer_add_byte(line, ';');

    size_t start = line->size;

    text_add_printable(line, *name ? name : "[no name]");

    char *text = buffer_text(line) + start;
    char *last_space = strrchr(text, ' ');

    for (char *separator = text; (separator = strchr(separator, ';'));)
        *separator = ':';
    /* A name that ends in a number would be read as the first of two counts. */
    if (last_space && !last_space[1 + strspn(last_space + 1, "0123456789.")])
        *last_space = '_';
}

static void fold(const struct profile *profile, const struct grouping *grouping,
                 const struct profile_sample *sample, struct profile_stack *stack,
                 struct buffer *line)
{
    line->size = 0;
    array_for_each (key, &grouping->keys) {
        SCOPED char *name = profile_group_name(profile, sample->label_set, *key);

        add_name(line, name);
    }
    profile_expand(profile, sample, stack);
    array_for_each (frame, &stack->lines) {
        const struct profile_function *function = profile_function(profile, frame->function);
        SCOPED char *with_line =
            grouping->splits_lines ? profile_frame_name(profile, *frame, true) : NULL;

        add_name(line, with_line ?: profile_string(profile, function->name));
        if (function->kind == FUNCTION_KERNEL)
            buffer_add_text(line, "_[k]");
    }
}

struct folded_stack {
    const char *text;
    const s64 *counts; /* the profile's, then the base's */
};

static int by_text(const void *a, const void *b)
{
    return strcmp(((const struct folded_stack *)a)->text, ((const struct folded_stack *)b)->text);
}

int folded_encode(const struct profile *profile, const struct grouping *grouping,
                  struct buffer *out)
{
    SCOPED ARRAY(struct folded_stack) sorted = {0};
    SCOPED_TABLE struct table values = TABLE_OF(s64[2]);
    SCOPED struct profile_stack stack = {0};
    SCOPED struct buffer line = {0};

    profile_for_each_sample (sample, profile) {
        s64 value = sample.values[profile->folded_sample_type];

        if (!value)
            continue;
        fold(profile, grouping, &sample, &stack, &line);

        s64 *counts = table_put(&values, line.data, line.size, NULL);

        counts[profile_is_base(profile, sample.label_set)] += value;
    }
    for (u32 id = 0; id < table_count(&values); id++)
        array_push(&sorted, {table_key(&values, id, NULL), table_value(&values, id)});
    array_sort(&sorted, by_text);
    array_for_each (entry, &sorted) {
        buffer_add_text(out, entry->text);
        for (int side = profile->is_comparison; side >= 0; side--)
            buffer_printf(
                out, " %s",
                profile_write_count(profile, profile->folded_sample_type, entry->counts[side])
                    .text);
        buffer_add_byte(out, '\n');
    }
    return 0;
}
