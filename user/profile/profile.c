#include "profile/profile.h"

#include "base/text.h"

const char *const function_kind_names[] = {"native", "script", "kernel", "marker", "plain"};

struct profile *profile_new(void)
{
    struct profile *profile = alloc_zeroed(sizeof(*profile));

    profile_add_string(profile, "");
    return profile;
}

void profile_free(struct profile *profile)
{
    if (!profile)
        return;
    table_free(&profile->strings);
    table_free(&profile->functions);
    table_free(&profile->locations);
    table_free(&profile->label_sets);
    table_free(&profile->samples);
    array_free(&profile->mappings);
    array_free(&profile->comments);
    moments_clear(&profile->moments);
    array_free(&profile->same_functions);
    array_free(&profile->same_files);
    free(profile);
}

u32 profile_add_string(struct profile *profile, const char *text)
{
    SCOPED struct buffer valid = {0};

    text_add_valid(&valid, text ? text : "");
    return table_intern(&profile->strings, valid.data, valid.size, NULL);
}

void profile_add_sample_type(struct profile *profile, const char *name, const char *unit)
{
    struct profile_sample_type *type = &profile->sample_types[profile->sample_type_count++];

    type->name = profile_add_string(profile, name);
    type->unit = profile_add_string(profile, unit);
    profile->samples.value_size += sizeof(s64);
}

u32 profile_add_function(struct profile *profile, const struct profile_function *function)
{
    return table_intern(&profile->functions, function, sizeof(*function), NULL);
}

static u32 intern_joined(struct table *table, const void *head, size_t head_size, const void *tail,
                         size_t tail_size)
{
    SCOPED struct buffer key = {0};

    buffer_add(&key, head, head_size);
    buffer_add(&key, tail, tail_size);
    return table_intern(table, key.data, key.size, NULL);
}

u32 profile_add_location(struct profile *profile, u32 mapping, u64 address,
                         const struct profile_line *lines, size_t count)
{
    struct profile_location location = {
        .address = address, .mapping = mapping, .line_count = count};

    return intern_joined(&profile->locations, &location, sizeof(location), lines,
                         count * sizeof(*lines));
}

u32 profile_add_marker(struct profile *profile, const char *name)
{
    struct profile_function function = {.name = profile_add_string(profile, name),
                                        .kind = FUNCTION_MARKER};
    struct profile_line line = {.function = profile_add_function(profile, &function)};

    return profile_add_location(profile, PROFILE_NO_MAPPING, 0, &line, 1);
}

void profile_add_comment(struct profile *profile, const char *text)
{
    array_push(&profile->comments, profile_add_string(profile, text));
}

u32 profile_add_labels(struct profile *profile, const struct profile_label *labels, size_t count)
{
    return table_intern(&profile->label_sets, labels, count * sizeof(*labels), NULL);
}

u32 profile_add_sample(struct profile *profile, const struct profile_sample *sample)
{
    u32 id = intern_joined(&profile->samples, &sample->label_set, sizeof(u32), sample->locations,
                           sample->location_count * sizeof(u32));
    s64 *values = table_value(&profile->samples, id);

    for (u32 i = 0; i < profile->sample_type_count; i++)
        values[i] += sample->values[i];
    return id;
}

const char *profile_string(const struct profile *profile, u32 id)
{
    return table_key(&profile->strings, id, NULL);
}

const struct profile_function *profile_function(const struct profile *profile, u32 id)
{
    return table_key(&profile->functions, id, NULL);
}

const struct profile_location *profile_location(const struct profile *profile, u32 id)
{
    return table_key(&profile->locations, id, NULL);
}

const struct profile_label *profile_labels(const struct profile *profile, u32 set, size_t *count)
{
    const struct profile_label *labels = table_key(&profile->label_sets, set, count);

    *count /= sizeof(*labels);
    return labels;
}

const struct profile_label *profile_find_label(const struct profile *profile, u32 set,
                                               const char *key)
{
    size_t count;
    const struct profile_label *labels = profile_labels(profile, set, &count);

    for (size_t i = 0; i < count; i++)
        if (strcmp(profile_string(profile, labels[i].key), key) == 0)
            return &labels[i];
    return NULL;
}

struct profile_sample profile_sample(const struct profile *profile, u32 id)
{
    size_t size;
    const u32 *key = table_key(&profile->samples, id, &size);

    return (struct profile_sample){
        .label_set = key[0],
        .locations = key + 1,
        .location_count = size / sizeof(u32) - 1,
        .values = table_value(&profile->samples, id),
    };
}

bool profile_is_base(const struct profile *profile, u32 label_set)
{
    return profile->is_comparison && profile_find_label(profile, label_set, PROFILE_BASE_LABEL);
}

bool profile_has_kind(const struct profile *profile, enum function_kind kind)
{
    for (u32 id = 0; id < table_count(&profile->functions); id++)
        if (profile_function(profile, id)->kind == kind)
            return true;
    return false;
}

int profile_find_sample_type(const struct profile *profile, const char *name)
{
    for (u32 i = 0; i < profile->sample_type_count; i++)
        if (strcasecmp(profile_string(profile, profile->sample_types[i].name), name) == 0)
            return (int)i;
    return -1;
}

bool profile_is_level(const struct profile *profile, u32 sample_type)
{
    const char *name = profile_string(profile, profile->sample_types[sample_type].name);

    return text_starts_with(name, "inuse_") || text_starts_with(name, "live_") ||
           text_starts_with(name, "growth_") || strcmp(name, "resident_space") == 0 ||
           text_ends_with(name, "reserved_space") || text_ends_with(name, "committed_space");
}

static bool has_any_value(void *profile, const void *key, void *values)
{
    s64 any = 0;

    (void)key;
    for (u32 type = 0; type < ((const struct profile *)profile)->sample_type_count; type++)
        any |= ((const s64 *)values)[type];
    return any;
}

void profile_clear_values(struct profile *profile, u32 types, profile_labels_fn *applies,
                          void *context)
{
    for (u32 id = 0; types && id < profile_sample_count(profile); id++) {
        if (applies && !applies(context, profile_sample(profile, id).label_set))
            continue;
        for (u32 type = 0; type < profile->sample_type_count; type++)
            if (types >> type & 1)
                ((s64 *)table_value(&profile->samples, id))[type] = 0;
    }
    if (types)
        table_sweep(&profile->samples, has_any_value, profile);
}

bool profile_has_fractions(const struct profile *profile, u32 sample_type)
{
    return strcmp(profile_string(profile, profile->sample_types[sample_type].unit),
                  PROFILE_FRACTION_UNIT) == 0;
}

bool profile_allow_fractions(struct profile *profile)
{
    s64 total = 0;

    if (profile_has_fractions(profile, 0))
        return true;
    profile->sample_types[0].unit = profile_add_string(profile, PROFILE_FRACTION_UNIT);
    for (u32 id = 0; id < profile_sample_count(profile); id++) {
        s64 *value = table_value(&profile->samples, id);

        if (__builtin_mul_overflow(*value, PROFILE_FRACTIONS, value) ||
            __builtin_add_overflow(total, *value, &total))
            return false;
    }
    return true;
}

u32 *profile_unify_functions(const struct profile *profile)
{
    u32 *firsts = alloc_zeroed(table_count(&profile->functions) * sizeof(u32));
    SCOPED_TABLE struct table seen = TABLE_OF(u32);

    for (u32 id = 0; id < table_count(&profile->functions); id++) {
        struct profile_function function = *profile_function(profile, id);
        bool added;

        if (function.kind == FUNCTION_NATIVE)
            function.file = 0;

        u32 *first = table_put(&seen, &function, sizeof(function), &added);

        *first = added ? id : *first;
        firsts[id] =
            id < profile->same_functions.count ? profile->same_functions.items[id] : *first;
    }
    return firsts;
}

void profile_expand(const struct profile *profile, const struct profile_sample *sample,
                    struct profile_stack *stack)
{
    stack->lines.count = 0;
    for (size_t depth = sample->location_count; depth--;) {
        const struct profile_location *location =
            profile_location(profile, sample->locations[depth]);

        for (size_t i = location->line_count; i--;)
            array_push(&stack->lines, location->lines[i]);
    }
}

const char *profile_label_text(const struct profile *profile, const struct profile_sample *sample,
                               const char *key)
{
    const struct profile_label *label = profile_find_label(profile, sample->label_set, key);

    return profile_string(profile, label ? label->text : 0);
}

bool profile_stack_has(const struct profile *profile, const struct profile_sample *sample,
                       const char *name)
{
    u32 wanted = table_find(&profile->strings, name, strlen(name));

    for (size_t i = 0; wanted != TABLE_NONE && i < sample->location_count; i++) {
        const struct profile_location *location = profile_location(profile, sample->locations[i]);

        for (u32 line = 0; line < location->line_count; line++)
            if (profile_function(profile, location->lines[line].function)->name == wanted)
                return true;
    }
    return false;
}
