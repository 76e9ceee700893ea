#include "profile/hottest.h"

#include "base/text.h"

static int by_self(const void *left, const void *right)
{
    const struct function_share *a = left, *b = right;

    return ORDER(b->self, a->self) ?: ORDER(b->total, a->total) ?: ORDER(a->function, b->function);
}

static bool is_script(const struct profile *profile, const struct profile_function *function)
{
    (void)profile;
    return function->kind == FUNCTION_SCRIPT;
}

static bool is_no_allocator(const struct profile *profile, const struct profile_function *function)
{
    static const char *const libraries[] = {"libc.",       "libc-",       "ld-linux",  "ld-musl",
                                            "libjemalloc", "libtcmalloc", "libstdc++", "libc++"};
    static const char *const names[] = {"malloc",  "calloc", "realloc",     "operator new",
                                        "__libc_", "std::",  "__gnu_cxx::", "alloc::",
                                        "__rust_", "__rdl_", "runtime."};
    const char *binary = text_base_name(profile_string(profile, function->binary));

    for (size_t i = 0; i < COUNT_OF(libraries); i++)
        if (text_starts_with(binary, libraries[i]))
            return false;
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (text_starts_with(profile_string(profile, function->name), names[i]))
            return false;
    return true;
}

/* How many frames there are up to the innermost that matches; 0 if none does. */
static size_t depth_of(const struct profile *profile, const struct profile_stack *stack,
                       bool (*matches)(const struct profile *, const struct profile_function *))
{
    size_t depth = stack->lines.count;

    while (depth &&
           !matches(profile, profile_function(profile, stack->lines.items[depth - 1].function)))
        depth--;
    return depth;
}

static size_t owner_depth(const struct profile *profile, const struct profile_stack *stack,
                          enum rank_by by)
{
    size_t depth = by == RANK_BY_LEAF ? stack->lines.count : depth_of(profile, stack, is_script);

    if (!depth && by == RANK_BY_SCRIPT_OR_LEAF)
        return stack->lines.count;
    return depth || by != RANK_BY_USER ? depth : depth_of(profile, stack, is_no_allocator) ?: stack->lines.count;
}

static bool is_chosen(struct sample_choice choice, const struct profile_sample *sample)
{
    return !choice.applies || choice.applies(choice.context, sample->label_set);
}

/* Leaves the shares in the order of the functions. */
static void add_up(const struct profile *profile, u32 sample_type, enum rank_by by, bool of_base,
                   struct sample_choice choice, struct ranking *ranking)
{
    u32 count = table_count(&profile->functions);
    SCOPED u32 *counted_until = alloc_zeroed(count * sizeof(u32));
    SCOPED u32 *unified = profile_unify_functions(profile);
    SCOPED struct profile_stack stack = {0};

    *ranking = (struct ranking){0};
    for (u32 id = 0; id < count; id++)
        array_push(&ranking->shares, {.function = id});
    for (u32 id = 0; count && id < profile_sample_count(profile); id++) {
        struct profile_sample sample = profile_sample(profile, id);
        s64 value = sample.values[sample_type];

        if (profile_is_base(profile, sample.label_set) != of_base || !is_chosen(choice, &sample))
            continue;
        ranking->total += value;
        profile_expand(profile, &sample, &stack);
        array_for_each (line, &stack.lines) {
            line->function = unified[line->function];
            if (counted_until[line->function] <= id)
                ranking->shares.items[line->function].total += value;
            counted_until[line->function] = id + 1;
        }

        size_t depth = owner_depth(profile, &stack, by);

        if (depth)
            ranking->shares.items[stack.lines.items[depth - 1].function].self += value;
    }
}

void profile_rank_chosen(const struct profile *profile, u32 sample_type, enum rank_by by,
                         struct sample_choice choice, struct ranking *ranking)
{
    add_up(profile, sample_type, by, false, choice, ranking);
    array_sort(&ranking->shares, by_self);
}

void profile_rank_functions(const struct profile *profile, u32 sample_type, enum rank_by by,
                            struct ranking *ranking)
{
    profile_rank_chosen(profile, sample_type, by, ALL_SAMPLES, ranking);
}

static int by_line_value(const void *left, const void *right)
{
    const struct line_share *a = left, *b = right;

    return ORDER(b->value, a->value) ?: ORDER(a->line.function, b->line.function) ?: ORDER(a->line.line, b->line.line);
}

void profile_rank_lines(const struct profile *profile, u32 sample_type, enum rank_by by,
                        struct sample_choice choice, struct line_shares *shares)
{
    SCOPED_TABLE struct table values = TABLE_OF(struct line_share);
    SCOPED struct profile_stack stack = {0};

    *shares = (struct line_shares){0};
    profile_for_each_sample (sample, profile) {
        s64 value = sample.values[sample_type];

        if (!value || profile_is_base(profile, sample.label_set) || !is_chosen(choice, &sample))
            continue;
        shares->total += value;
        profile_expand(profile, &sample, &stack);

        size_t depth = owner_depth(profile, &stack, by);
        struct profile_line line = depth ? stack.lines.items[depth - 1] : (struct profile_line){0};

        if (line.line && profile_function(profile, line.function)->file) {
            struct line_share *share = table_put(&values, &line, sizeof(line), NULL);

            *share = (struct line_share){line, share->value + value};
        }
    }
    table_for_each (const struct line_share, share, &values)
        array_push(&shares->all, *share);
    array_sort(&shares->all, by_line_value);
}

static int by_change(const void *left, const void *right)
{
    const struct function_change *a = left, *b = right;

    return ORDER(labs(b->after.self - b->before.self), labs(a->after.self - a->before.self))
               ?: ORDER(labs(b->after.total - b->before.total), labs(a->after.total - a->before.total))
               ?: ORDER(a->after.function, b->after.function);
}

void profile_rank_changes(const struct profile *profile, u32 sample_type, enum rank_by by,
                          struct changes *changes)
{
    SCOPED struct ranking before, after;

    add_up(profile, sample_type, by, true, ALL_SAMPLES, &before);
    add_up(profile, sample_type, by, false, ALL_SAMPLES, &after);
    *changes = (struct changes){0};
    for (size_t id = 0; id < MIN(before.shares.count, after.shares.count); id++) {
        struct function_change change = {before.shares.items[id], after.shares.items[id]};

        if (change.before.self != change.after.self || change.before.total != change.after.total)
            array_push(&changes->shares, change);
    }
    array_sort(&changes->shares, by_change);
}

static int by_value(const void *a, const void *b)
{
    return ORDER(((const struct label_share *)b)->value, ((const struct label_share *)a)->value);
}

void profile_share_by_label(const struct profile *profile, const char *key, u32 sample_type,
                            struct label_shares *shares)
{
    SCOPED_TABLE struct table values = TABLE_OF(struct label_share);

    *shares = (struct label_shares){0};
    profile_for_each_sample (sample, profile) {
        const struct profile_label *label = profile_find_label(profile, sample.label_set, key);

        if (label) {
            struct label_share *share = table_put(&values, &label->text, sizeof(label->text), NULL);

            *share = (struct label_share){label->text, share->value + sample.values[sample_type]};
        }
    }
    for (u32 id = 0; id < table_count(&values); id++)
        array_push(&shares->all, *(struct label_share *)table_value(&values, id));
    array_sort(&shares->all, by_value);
}
