#include "profile/combine.h"

/* Ids of one profile in another. */
struct translation {
    const struct profile *from;
    struct profile *to;
    u32 *strings;
    u32 *mappings;
    u32 *functions;
    u32 *locations;
    u32 *label_sets;
};

bool profile_has_rate(const struct profile *profile)
{
    return profile->period &&
           strcmp(profile_string(profile, profile->period_type.unit), "nanoseconds") == 0;
}

bool profiles_count_alike(const struct profile *a, const struct profile *b)
{
    if (!profile_has_rate(a) || !profile_has_rate(b))
        return profile_has_rate(a) == profile_has_rate(b);
    return a->period == b->period && strcasecmp(profile_string(a, a->period_type.name),
                                                profile_string(b, b->period_type.name)) == 0;
}

/* The column of `part` that holds a sample type of `sum`, or -1. */
static int column_in(const struct profile *part, const struct profile *sum, u32 type)
{
    const char *name = profile_string(sum, sum->sample_types[type].name);
    int column = profile_find_sample_type(part, name);

    if (column < 0 || (strcasecmp(name, "samples") == 0 && !profiles_count_alike(part, sum)))
        return -1;
    return strcmp(profile_string(part, part->sample_types[column].unit),
                  profile_string(sum, sum->sample_types[type].unit)) == 0
               ? column
               : -1;
}

/* An empty profile like `first`, with those of its sample types that `other` has too. */
static struct profile *new_with_common_types(const struct profile *first,
                                             const struct profile *other)
{
    struct profile *common = profile_new();

    for (u32 i = 0; i < first->sample_type_count; i++) {
        if (column_in(other, first, i) < 0)
            continue;
        if (i <= first->default_sample_type)
            common->default_sample_type = common->sample_type_count;
        if (i <= first->folded_sample_type)
            common->folded_sample_type = common->sample_type_count;
        profile_add_sample_type(common, profile_string(first, first->sample_types[i].name),
                                profile_string(first, first->sample_types[i].unit));
    }
    common->period = first->period;
    common->period_type = (struct profile_sample_type){
        profile_add_string(common, profile_string(first, first->period_type.name)),
        profile_add_string(common, profile_string(first, first->period_type.unit))};
    return common;
}

static void translate_mappings(struct translation *ids, struct table *known)
{
    for (size_t id = 0; id < ids->from->mappings.count; id++) {
        struct profile_mapping mapping = ids->from->mappings.items[id];
        bool added;

        mapping.file = ids->strings[mapping.file];
        mapping.build_id = ids->strings[mapping.build_id];

        u64 key[] = {mapping.file, mapping.build_id, mapping.offset, mapping.end - mapping.start};

        ids->mappings[id] = table_intern(known, key, sizeof(key), &added);
        if (added)
            array_push(&ids->to->mappings, mapping);
    }
}

static void translate_functions(struct translation *ids)
{
    for (u32 id = 0; id < table_count(&ids->from->functions); id++) {
        struct profile_function function = *profile_function(ids->from, id);

        function.name = ids->strings[function.name];
        function.file = ids->strings[function.file];
        function.binary = ids->strings[function.binary];
        ids->functions[id] = profile_add_function(ids->to, &function);
    }
}

static void translate_locations(struct translation *ids)
{
    SCOPED ARRAY(struct profile_line) lines = {0};

    for (u32 id = 0; id < table_count(&ids->from->locations); id++) {
        const struct profile_location *location = profile_location(ids->from, id);
        u32 mapping = location->mapping;
        u64 address = location->address;

        if (mapping != PROFILE_NO_MAPPING) {
            mapping = ids->mappings[mapping];
            if (address)
                address += ids->to->mappings.items[mapping].start -
                           ids->from->mappings.items[location->mapping].start;
        }
        lines.count = 0;
        for (u32 i = 0; i < location->line_count; i++)
            array_push(&lines,
                       {ids->functions[location->lines[i].function], location->lines[i].line});
        ids->locations[id] =
            profile_add_location(ids->to, mapping, address, lines.items, lines.count);
    }
}

static void translate_labels(struct translation *ids, bool is_base, s64 counted_since)
{
    SCOPED ARRAY(struct profile_label) labels = {0};

    for (u32 id = 0; id < table_count(&ids->from->label_sets); id++) {
        size_t count;
        const struct profile_label *old = profile_labels(ids->from, id, &count);

        labels.count = 0;
        for (size_t i = 0; i < count; i++)
            array_push(&labels, {ids->strings[old[i].key], ids->strings[old[i].text], old[i].number,
                                 ids->strings[old[i].unit]});
        if (is_base)
            array_push(&labels, {.key = profile_add_string(ids->to, PROFILE_BASE_LABEL),
                                 .text = profile_add_string(ids->to, "true")});
        if (counted_since)
            array_push(&labels, {.key = profile_add_string(ids->to, PROFILE_SINCE_LABEL),
                                 .number = counted_since});
        ids->label_sets[id] = profile_add_labels(ids->to, labels.items, labels.count);
    }
}

static bool add_samples(const struct translation *ids, s64 *totals)
{
    SCOPED ARRAY(u32) locations = {0};
    int columns[MAX_SAMPLE_TYPES] = {0};
    bool overflows = false;

    for (u32 i = 0; i < ids->to->sample_type_count; i++)
        columns[i] = column_in(ids->from, ids->to, i);
    for (u32 id = 0; id < profile_sample_count(ids->from) && !overflows; id++) {
        struct profile_sample sample = profile_sample(ids->from, id);
        s64 values[MAX_SAMPLE_TYPES];

        for (u32 i = 0; i < ids->to->sample_type_count; i++) {
            values[i] = sample.values[columns[i]];
            overflows |= __builtin_add_overflow(totals[i], values[i], &totals[i]);
        }
        locations.count = 0;
        for (size_t i = 0; i < sample.location_count; i++)
            array_push(&locations, ids->locations[sample.locations[i]]);
        if (!overflows)
            profile_add_sample(ids->to,
                               &(struct profile_sample){locations.items, locations.count,
                                                        ids->label_sets[sample.label_set], values});
    }
    return !overflows;
}

static void add_facts(struct profile *sum, const struct profile *part, bool is_base,
                      const char *source)
{
    array_for_each (comment, &part->comments) {
        SCOPED char *text = alloc_printf("%s%s%s", source ?: "", source ? ": " : "",
                                         profile_string(part, *comment));

        profile_add_comment(sum, text);
    }
    sum->is_comparison |= is_base || part->is_comparison;
    sum->identity =
        MAX(MAX(sum->identity, part->identity), is_base ? SAME_NAME_AND_FILE : SAME_DEFINITION);
    if (is_base)
        return;
    sum->duration_ns += part->duration_ns;
    if (part->start_time_ns && (!sum->start_time_ns || part->start_time_ns < sum->start_time_ns))
        sum->start_time_ns = part->start_time_ns;
}

static bool add_part(struct combination *sum, const struct profile *part, bool is_base,
                     const char *source)
{
    struct translation ids = {
        .from = part,
        .to = sum->profile,
        .strings = alloc_zeroed(table_count(&part->strings) * sizeof(u32)),
        .mappings = alloc_zeroed(part->mappings.count * sizeof(u32)),
        .functions = alloc_zeroed(table_count(&part->functions) * sizeof(u32)),
        .locations = alloc_zeroed(table_count(&part->locations) * sizeof(u32)),
        .label_sets = alloc_zeroed(table_count(&part->label_sets) * sizeof(u32)),
    };

    for (u32 id = 0; id < table_count(&part->strings); id++)
        ids.strings[id] = profile_add_string(ids.to, profile_string(part, id));
    translate_mappings(&ids, &sum->mappings);
    translate_functions(&ids);
    translate_locations(&ids);
    translate_labels(&ids, is_base, sum->counted_since);
    add_facts(ids.to, part, is_base, source);

    bool fits = add_samples(&ids, sum->totals);

    free(ids.strings);
    free(ids.mappings);
    free(ids.functions);
    free(ids.locations);
    free(ids.label_sets);
    return fits;
}

enum combine_result combination_add(struct combination *sum, const struct profile *part,
                                    bool is_base, const char *source)
{
    struct combination narrowed = {.profile = new_with_common_types(sum->profile ?: part, part)};
    u32 common_count = narrowed.profile->sample_type_count;

    if (!common_count || (sum->profile && common_count == sum->profile->sample_type_count)) {
        combination_free(&narrowed);
    } else {
        if (sum->profile)
            add_part(&narrowed, sum->profile, false, NULL);
        narrowed.counted_since = sum->counted_since;
        combination_free(sum);
        *sum = narrowed;
    }
    if (!common_count)
        return NO_COMMON_TYPE;
    return add_part(sum, part, is_base, source) ? COMBINED : SUM_TOO_LARGE;
}

bool combination_normalize(struct combination *sum)
{
    struct profile *profile = sum->profile;

    for (u32 type = 0; type < profile->sample_type_count; type++) {
        s64 before = 0, seen = 0, given = 0;

        profile_for_each_sample (sample, profile)
            before += profile_is_base(profile, sample.label_set) ? sample.values[type] : 0;

        s64 after = sum->totals[type] - before;

        if (!before)
            continue;
        if (__builtin_add_overflow(after, after, &sum->totals[type]))
            return false;
        /* Rounding the running sum keeps the total, where rounding each sample would not. */
        for (u32 id = 0; id < profile_sample_count(profile); id++) {
            s64 *value = (s64 *)table_value(&profile->samples, id) + type;

            if (!profile_is_base(profile, profile_sample(profile, id).label_set))
                continue;
            seen += *value;
            *value = (s64)(((__int128)seen * after + before / 2) / before) - given;
            given += *value;
        }
    }
    return true;
}

void combination_free(struct combination *sum)
{
    profile_free(sum->profile);
    table_free(&sum->mappings);
    *sum = (struct combination){0};
}
