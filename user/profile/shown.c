#include "profile/shown.h"

#include "profile/describe.h"

struct shown shown_new(const struct profile *profile, const struct grouping *grouping)
{
    return (struct shown){
        .profile = profile, .grouping = grouping, .unified = profile_unify_functions(profile)};
}

void shown_free(struct shown *shown)
{
    free(shown->unified);
    table_free(&shown->groups);
    array_free(&shown->expanded.lines);
    array_free(&shown->stack);
}

void shown_load(struct shown *shown, const struct profile_sample *sample)
{
    const struct profile *profile = shown->profile;

    shown->stack.count = 0;
    array_for_each (key, &shown->grouping->keys) {
        SCOPED char *name = profile_group_name(profile, sample->label_set, *key);
        u32 group = table_intern(&shown->groups, name, strlen(name), NULL);

        array_push(&shown->stack, {.function = table_count(&profile->functions) + group});
    }
    profile_expand(profile, sample, &shown->expanded);
    array_for_each (line, &shown->expanded.lines)
        array_push(&shown->stack, {shown->unified[line->function],
                                   profile_function(profile, line->function)->file, line->line});
}

struct shown_function shown_function(const struct shown *shown, u32 id)
{
    const struct profile *profile = shown->profile;
    u32 count = table_count(&profile->functions);

    if (id >= count)
        return (struct shown_function){table_key(&shown->groups, id - count, NULL), "", 0,
                                       FUNCTION_MARKER};

    const struct profile_function *function = profile_function(profile, id);

    return (struct shown_function){function->name ? profile_string(profile, function->name)
                                                  : "[no name]",
                                   profile_string(profile, function->file ?: function->binary),
                                   function->first_line, function->kind};
}
