#include "profile/describe.h"

#include "base/text.h"
#include "profile/paths.h"

#include <stdio.h>

#define MAX_NAME_WIDTH 100

char *profile_list_sample_types(const struct profile *profile)
{
    struct buffer list = {0};

    for (u32 i = 0; i < profile->sample_type_count; i++)
        buffer_printf(&list, "%s%s/%s", i ? ", " : "",
                      profile_string(profile, profile->sample_types[i].name),
                      profile_string(profile, profile->sample_types[i].unit));
    return buffer_text(&list);
}

char *profile_group_name(const struct profile *profile, u32 label_set, const char *key)
{
    const struct profile_label *label = profile_find_label(profile, label_set, key);

    if (!label)
        return alloc_printf("[no %s]", key);
    if (label->text)
        return alloc_printf("[%s: %s]", key, profile_string(profile, label->text));
    return alloc_printf("[%s: %ld]", key, label->number);
}

char *profile_describe_stack(const struct profile *profile, const struct profile_sample *sample)
{
    SCOPED struct profile_stack stack = {0};
    struct buffer text = {0};

    profile_expand(profile, sample, &stack);
    array_for_each (line, &stack.lines) {
        const struct profile_function *function = profile_function(profile, line->function);

        buffer_printf(&text, "%s%s", text.size ? " > " : "",
                      profile_string(profile, function->name));
        if (function->kind == FUNCTION_SCRIPT && function->file && line->line)
            buffer_printf(&text, " (%s:%u)", profile_short_path(profile, function->file),
                          line->line);
    }
    return buffer_text(&text);
}

struct short_text profile_write_count(const struct profile *profile, u32 sample_type, u64 value)
{
    u64 unit = profile_has_fractions(profile, sample_type) ? PROFILE_FRACTIONS : 1;
    struct short_text out;
    int end = snprintf(out.text, sizeof(out.text), "%lu.%06lu", value / unit, value % unit);

    while (out.text[end - 1] == '0')
        end--;
    out.text[end - (out.text[end - 1] == '.')] = '\0';
    return out;
}

struct short_text profile_describe_value(const struct profile *profile, u32 sample_type, u64 value)
{
    const char *unit = profile_string(profile, profile->sample_types[sample_type].unit);

    if (strcmp(unit, "nanoseconds") == 0)
        return units_duration(value);
    if (profile_has_fractions(profile, sample_type))
        return profile_write_count(profile, sample_type, value);
    return strcmp(unit, "bytes") == 0 ? units_size(value) : units_count(value);
}

char *profile_describe_function(const struct profile *profile, u32 id)
{
    const struct profile_function *function = profile_function(profile, id);
    const char *name = profile_string(profile, function->name);
    const char *file = function->kind == FUNCTION_SCRIPT
                           ? profile_short_path(profile, function->file)
                           : text_base_name(profile_string(profile, function->binary));
    struct buffer text = {0};

    buffer_printf(&text, "%.*s%s", MAX_NAME_WIDTH, name,
                  strlen(name) > MAX_NAME_WIDTH ? "..." : "");
    if (function->kind == FUNCTION_SCRIPT && *file && function->first_line)
        buffer_printf(&text, "  %s, from line %u", file, function->first_line);
    else if (*file && !text_starts_with(name, file))
        buffer_printf(&text, "  %s", file);
    return buffer_text(&text);
}

char *profile_frame_name(const struct profile *profile, struct profile_line line, bool has_line)
{
    const struct profile_function *function = profile_function(profile, line.function);
    const char *name = function->name ? profile_string(profile, function->name) : "[no name]";

    if (!has_line || !function->file || !line.line)
        return alloc_text(name);
    return alloc_printf("%s (%s:%u)", name, profile_short_path(profile, function->file), line.line);
}

char *profile_describe_line(const struct profile *profile, struct profile_line line)
{
    const struct profile_function *function = profile_function(profile, line.function);

    return alloc_printf("%s:%u  in %.*s", profile_short_path(profile, function->file), line.line,
                        MAX_NAME_WIDTH, profile_string(profile, function->name));
}
