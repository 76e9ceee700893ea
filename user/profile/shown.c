#include "profile/shown.h"

#include "profile/describe.h"

struct shown shown_new(const struct profile *profile, const struct grouping *grouping)
{
    return (struct shown){.profile = profile,
                          .grouping = grouping,
                          .unified = profile_unify_functions(profile),
                          .groups = TABLE_OF(struct shown_function)};
}

void shown_free(struct shown *shown)
{
    free(shown->unified);
    table_free(&shown->groups);
    array_free(&shown->expanded.lines);
    array_free(&shown->stack);
}

/* Returns the id of a function that only the picture has. */
static u32 add_own(struct shown *shown, struct shown_function function)
{
    u32 id = table_intern(&shown->groups, function.name, strlen(function.name), NULL);

    function.name = table_key(&shown->groups, id, NULL);
    *(struct shown_function *)table_value(&shown->groups, id) = function;
    return table_count(&shown->profile->functions) + id;
}

void shown_add_group(struct shown *shown, u32 label_set, const char *key)
{
    SCOPED char *name = profile_group_name(shown->profile, label_set, key);

    array_push(&shown->stack,
               {.function = add_own(shown, (struct shown_function){name, "", 0, FUNCTION_MARKER})});
}

static u32 function_of(struct shown *shown, struct profile_line line)
{
    if (!shown->grouping->splits_lines || !line.line)
        return shown->unified[line.function];

    SCOPED char *name = profile_frame_name(shown->profile, line, true);
    struct shown_function whole = shown_function(shown, line.function);

    return add_own(shown, (struct shown_function){name, whole.file, line.line, whole.kind});
}

void shown_load(struct shown *shown, const struct profile_sample *sample)
{
    const struct profile *profile = shown->profile;

    shown->stack.count = 0;
    array_for_each (key, &shown->grouping->keys)
        shown_add_group(shown, sample->label_set, *key);
    profile_expand(profile, sample, &shown->expanded);
    array_for_each (line, &shown->expanded.lines)
        array_push(&shown->stack, {function_of(shown, *line),
                                   profile_function(profile, line->function)->file, line->line});
}

struct shown_function shown_function(const struct shown *shown, u32 id)
{
    const struct profile *profile = shown->profile;
    u32 count = table_count(&profile->functions);

    if (id >= count)
        return *(const struct shown_function *)table_value(&shown->groups, id - count);

    const struct profile_function *function = profile_function(profile, id);

    return (struct shown_function){function->name ? profile_string(profile, function->name)
                                                  : "[no name]",
                                   profile_string(profile, function->file ?: function->binary),
                                   function->first_line, function->kind};
}
