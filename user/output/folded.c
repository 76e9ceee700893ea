/* Folded stacks, as flamegraph.pl reads them: "root;...;leaf COUNT", sorted. A comparison has
 * the base's count before the other. */
#include "output/format.h"

#include "base/text.h"
#include "profile/describe.h"

/* Stacks are kept as the ids of their frames' texts, which take a fraction of the room. */
struct folder {
    const struct profile *profile;
    const struct grouping *grouping;
    struct table texts;
    struct table text_ids; /* by function and line */
    struct table counts;   /* by stack: the profile's, then the base's */
};

static u32 add_text(struct folder *folder, const char *name, const char *suffix)
{
    SCOPED struct buffer line = {0};

    text_add_printable(&line, *name ? name : "[no name]");

    char *text = buffer_text(&line), *last_space = strrchr(text, ' ');

    for (char *separator = text; (separator = strchr(separator, ';'));)
        *separator = ':';
    /* A name that ends in a number would be read as the first of two counts. */
    if (last_space && !last_space[1 + strspn(last_space + 1, "0123456789.")])
        *last_space = '_';
    buffer_add_text(&line, suffix);
    return table_intern(&folder->texts, line.data, line.size, NULL);
}

static u32 text_of(struct folder *folder, struct profile_line frame)
{
    const struct profile *profile = folder->profile;
    bool is_new;

    frame.line = folder->grouping->splits_lines ? frame.line : 0;

    u32 *id = table_put(&folder->text_ids, &frame, sizeof(frame), &is_new);

    if (is_new) {
        SCOPED char *name = profile_frame_name(profile, frame, folder->grouping->splits_lines);
        bool is_kernel = profile_function(profile, frame.function)->kind == FUNCTION_KERNEL;

        *id = add_text(folder, name, is_kernel ? "_[k]" : "");
    }
    return *id;
}

static void add_up(struct folder *folder)
{
    const struct profile *profile = folder->profile;
    SCOPED struct profile_stack frames = {0};
    SCOPED ARRAY(u32) stack = {0};

    profile_for_each_sample (sample, profile) {
        s64 value = sample.values[profile->folded_sample_type];

        if (!value)
            continue;
        stack.count = 0;
        array_for_each (key, &folder->grouping->keys) {
            SCOPED char *name = profile_group_name(profile, sample.label_set, *key);

            array_push(&stack, add_text(folder, name, ""));
        }
        profile_expand(profile, &sample, &frames);
        array_for_each (frame, &frames.lines)
            array_push(&stack, text_of(folder, *frame));

        s64 *counts = table_put(&folder->counts, stack.items, stack.count * sizeof(u32), NULL);

        counts[profile_is_base(profile, sample.label_set)] += value;
    }
}

struct folded_stack {
    const u32 *texts;
    size_t depth;
    const s64 *counts;
};

/* As strcmp() of the joined texts. */
static int by_text(const void *left, const void *right, void *texts)
{
    const struct folded_stack *a = left, *b = right;
    size_t at = 0;

    while (at < MIN(a->depth, b->depth) && a->texts[at] == b->texts[at])
        at++;
    if (at == MIN(a->depth, b->depth))
        return ORDER(a->depth, b->depth);

    const u8 *x = table_key(texts, a->texts[at], NULL), *y = table_key(texts, b->texts[at], NULL);

    while (*x == *y)
        x++, y++;
    return ORDER(*x ?: at + 1 < a->depth ? ';' : 0, *y ?: at + 1 < b->depth ? ';' : 0);
}

int folded_encode(const struct profile *profile, const struct grouping *grouping,
                  struct buffer *out)
{
    struct folder folder = {profile, grouping, {0}, TABLE_OF(u32), TABLE_OF(s64[2])};
    SCOPED ARRAY(struct folded_stack) sorted = {0};

    add_up(&folder);
    for (u32 id = 0; id < table_count(&folder.counts); id++) {
        size_t size;
        const u32 *texts = table_key(&folder.counts, id, &size);

        array_push(&sorted, {texts, size / sizeof(u32), table_value(&folder.counts, id)});
    }
    if (sorted.count)
        qsort_r(sorted.items, sorted.count, sizeof(*sorted.items), by_text, &folder.texts);
    array_for_each (stack, &sorted) {
        for (size_t i = 0; i < stack->depth; i++) {
            if (i)
                buffer_add_byte(out, ';');
            buffer_add_text(out, table_key(&folder.texts, stack->texts[i], NULL));
        }
        for (int side = profile->is_comparison; side >= 0; side--)
            buffer_printf(
                out, " %s",
                profile_write_count(profile, profile->folded_sample_type, stack->counts[side])
                    .text);
        buffer_add_byte(out, '\n');
    }
    table_free(&folder.texts);
    table_free(&folder.text_ids);
    table_free(&folder.counts);
    return 0;
}
