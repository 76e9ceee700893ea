/* Google's profile.proto. Its parts come in any order, so there is a pass for each level of
 * reference: strings, then functions and mappings, then locations, then samples. */
#include "input/input.h"

#include "base/text.h"
#include "input/protobuf.h"

struct parser {
    struct input input;
    struct profile *profile;
    ARRAY(u32) strings;
    struct table mappings; /* these three by the file's ids */
    struct table functions;
    struct table locations;
    struct table comments;
    s64 scales[MAX_SAMPLE_TYPES];
    s64 period_scale;
    u32 default_type_name;
    struct buffer text;
    ARRAY(struct profile_line) lines;
    ARRAY(struct profile_label) labels;
    ARRAY(u32) stack;
};

static bool damaged(struct parser *parser, const char *how)
{
    return input_refuse(
        &parser->input,
        "it is truncated, damaged or no profile (%s); give a whole pprof or folded file", how);
}

static u32 string_at(struct parser *parser, u64 index)
{
    if (index < parser->strings.count)
        return parser->strings.items[index];
    damaged(parser, "a string is missing");
    return 0;
}

static struct flat_message flatten(struct parser *parser, const struct field *field)
{
    struct flat_message flat = protobuf_flatten(field);

    if (flat.is_damaged)
        damaged(parser, "a record is malformed");
    return flat;
}

static void *define(struct parser *parser, struct table *table, u64 id)
{
    bool added;
    void *value = table_put(table, &id, sizeof(id), &added);

    if (!added || !id)
        damaged(parser, "an id is 0 or used twice");
    return value;
}

static u32 line_number(u64 number)
{
    return number <= INT32_MAX ? number : 0;
}

static void read_string(struct parser *parser, struct field *field)
{
    if (field->number != STRING_TABLE)
        return;
    if (!field->has_bytes || (!parser->strings.count && reader_left(&field->bytes)))
        damaged(parser, "its strings are malformed");
    parser->text.size = 0;
    while (reader_left(&field->bytes)) {
        u8 byte = reader_byte(&field->bytes);

        if (byte)
            buffer_add_byte(&parser->text, byte);
        else
            text_add_character(&parser->text, REPLACEMENT_CHARACTER);
    }
    array_push(&parser->strings, profile_add_string(parser->profile, buffer_text(&parser->text)));
}

/* Times become nanoseconds, so that the profiles of different programs can be combined. */
static struct profile_sample_type read_type(struct parser *parser, const struct field *field,
                                            s64 *scale)
{
    static const char *const times[] = {"microseconds", "milliseconds", "seconds"};
    struct flat_message flat = flatten(parser, field);
    struct profile_sample_type type = {string_at(parser, flat.at[TYPE_NAME]),
                                       string_at(parser, flat.at[TYPE_UNIT])};

    *scale = 1000;
    for (size_t i = 0; i < COUNT_OF(times); i++, *scale *= 1000)
        if (strcmp(profile_string(parser->profile, type.unit), times[i]) == 0)
            return (struct profile_sample_type){type.name,
                                                profile_add_string(parser->profile, "nanoseconds")};
    *scale = 1;
    return type;
}

static void read_sample_type(struct parser *parser, const struct field *field)
{
    struct profile *profile = parser->profile;

    if (profile->sample_type_count == MAX_SAMPLE_TYPES) {
        input_refuse(&parser->input,
                     "it has more than the limit of %d sample types; record fewer at once",
                     MAX_SAMPLE_TYPES);
        return;
    }

    struct profile_sample_type type =
        read_type(parser, field, &parser->scales[profile->sample_type_count]);
    const char *name = profile_string(profile, type.name);

    if (profile_find_sample_type(profile, name) >= 0)
        damaged(parser, "two sample types have one name");
    profile_add_sample_type(profile, name, profile_string(profile, type.unit));
}

static void read_mapping(struct parser *parser, const struct field *field)
{
    struct flat_message flat = flatten(parser, field);

    *(u32 *)define(parser, &parser->mappings, flat.at[PART_ID]) = parser->profile->mappings.count;
    array_push(&parser->profile->mappings,
               {flat.at[MAPPING_START], flat.at[MAPPING_END], flat.at[MAPPING_OFFSET],
                string_at(parser, flat.at[MAPPING_FILE]),
                string_at(parser, flat.at[MAPPING_BUILD_ID])});
}

static void read_function(struct parser *parser, const struct field *field)
{
    struct flat_message flat = flatten(parser, field);
    struct profile_function *function = define(parser, &parser->functions, flat.at[PART_ID]);

    function->name = string_at(parser, flat.at[FUNCTION_NAME])
                         ?: string_at(parser, flat.at[FUNCTION_SYSTEM_NAME]);
    function->file = string_at(parser, flat.at[FUNCTION_FILE]);
    function->first_line = line_number(flat.at[FUNCTION_FIRST_LINE]);
}

/* Keeps each comment once, as one byte of the file can repeat a comment of any length. */
static void add_comment(struct parser *parser, u32 text)
{
    bool added;

    table_intern(&parser->comments, &text, sizeof(text), &added);
    if (added)
        array_push(&parser->profile->comments, text);
}

static void read_definition(struct parser *parser, struct field *field)
{
    struct profile *profile = parser->profile;

    switch (field->number) {
    case SAMPLE_TYPE:
        read_sample_type(parser, field);
        break;
    case MAPPING:
        read_mapping(parser, field);
        break;
    case FUNCTION:
        read_function(parser, field);
        break;
    case TIME_NANOS:
        profile->start_time_ns = field->value <= INT64_MAX ? field->value : 0;
        break;
    case DURATION_NANOS:
        profile->duration_ns = field->value <= INT64_MAX ? field->value : 0;
        break;
    case PERIOD_TYPE:
        profile->period_type = read_type(parser, field, &parser->period_scale);
        break;
    case PERIOD:
        profile->period = field->value;
        break;
    case COMMENT:
        for (u64 index; protobuf_next_number(field, &index);)
            add_comment(parser, string_at(parser, index));
        break;
    case DEFAULT_SAMPLE_TYPE:
        parser->default_type_name = string_at(parser, field->value);
        break;
    default:
        break;
    }
}

/* pprof has no kinds of function. A script's has a file, and lies in no binary. */
static void add_line(struct parser *parser, struct profile_function function,
                     const struct profile_mapping *mapping, u32 line)
{
    struct profile *profile = parser->profile;

    function.binary = mapping ? mapping->file : 0;
    if (text_starts_with(profile_string(profile, function.binary), "[kernel"))
        function.kind = FUNCTION_KERNEL;
    else if (function.binary)
        function.kind = FUNCTION_NATIVE;
    else if (function.file)
        function.kind = FUNCTION_SCRIPT;
    else
        function.kind = input_kind_by_name(profile_string(profile, function.name));
    array_push(&parser->lines, {profile_add_function(profile, &function), line});
}

static void add_unnamed_line(struct parser *parser, const struct profile_mapping *mapping,
                             u64 address)
{
    const char *binary = mapping ? profile_string(parser->profile, mapping->file) : "";
    SCOPED char *name = *binary ? alloc_printf("%.255s+0x%lx", text_base_name(binary),
                                               address - mapping->start + mapping->offset)
                                : alloc_printf("0x%lx", address);

    add_line(parser, (struct profile_function){.name = profile_add_string(parser->profile, name)},
             mapping, 0);
}

static void read_location(struct parser *parser, struct field *outer)
{
    if (outer->number != LOCATION)
        return;

    struct flat_message flat = flatten(parser, outer);
    const u32 *index = table_get(&parser->mappings, &flat.at[LOCATION_MAPPING], sizeof(u64));
    const struct profile_mapping *mapping = index ? &parser->profile->mappings.items[*index] : NULL;

    if (!index && flat.at[LOCATION_MAPPING])
        damaged(parser, "a mapping is missing");
    parser->lines.count = 0;
    for (struct field field; protobuf_next(&outer->bytes, &field);) {
        if (field.number != LOCATION_LINE)
            continue;

        struct flat_message line = flatten(parser, &field);
        const struct profile_function *function =
            table_get(&parser->functions, &line.at[LINE_FUNCTION], sizeof(u64));

        if (function)
            add_line(parser, *function, mapping, line_number(line.at[LINE_NUMBER]));
        else
            damaged(parser, "a function is missing");
    }
    if (!parser->lines.count)
        add_unnamed_line(parser, mapping, flat.at[LOCATION_ADDRESS]);
    *(u32 *)define(parser, &parser->locations, flat.at[PART_ID]) =
        profile_add_location(parser->profile, index ? *index : PROFILE_NO_MAPPING,
                             flat.at[LOCATION_ADDRESS], parser->lines.items, parser->lines.count);
}

static void read_stack(struct parser *parser, struct field *field)
{
    for (u64 id; parser->stack.count <= MAX_INPUT_DEPTH && protobuf_next_number(field, &id);) {
        const u32 *location = table_get(&parser->locations, &id, sizeof(id));

        if (!location) {
            damaged(parser, "a location is missing");
            return;
        }
        array_push(&parser->stack, *location);
    }
}

static void read_label(struct parser *parser, const struct field *field)
{
    struct flat_message flat = flatten(parser, field);
    struct profile_label label = {
        string_at(parser, flat.at[LABEL_KEY]), string_at(parser, flat.at[LABEL_TEXT]),
        (s64)flat.at[LABEL_NUMBER], string_at(parser, flat.at[LABEL_UNIT])};

    if (strcmp(profile_string(parser->profile, label.key), PROFILE_BASE_LABEL) == 0)
        input_refuse(
            &parser->input,
            "it is a comparison; give the two profiles themselves, one of them with --base");
    array_push(&parser->labels, label);
}

static void read_sample(struct parser *parser, struct field *outer)
{
    if (outer->number != SAMPLE)
        return;

    u32 type_count = parser->profile->sample_type_count, count = 0;
    s64 values[MAX_SAMPLE_TYPES] = {0};
    bool is_malformed = false;

    parser->stack.count = parser->labels.count = 0;
    for (struct field field; protobuf_next(&outer->bytes, &field);) {
        if (field.number == SAMPLE_LOCATIONS)
            read_stack(parser, &field);
        else if (field.number == SAMPLE_LABEL)
            read_label(parser, &field);
        for (u64 value; field.number == SAMPLE_VALUES && protobuf_next_number(&field, &value);
             count++)
            if (count < type_count)
                is_malformed |=
                    __builtin_mul_overflow((s64)value, parser->scales[count], &values[count]);
        is_malformed |= field.bytes.failed;
    }
    if (is_malformed || outer->bytes.failed || count != type_count)
        damaged(parser, "a sample is malformed");
    if (!parser->input.problem)
        input_add_sample(
            &parser->input,
            (struct profile_sample){
                parser->stack.items, parser->stack.count,
                profile_add_labels(parser->profile, parser->labels.items, parser->labels.count),
                values});
}

static void choose_types(struct parser *parser)
{
    struct profile *profile = parser->profile;
    const char *first = profile_string(profile, profile->sample_types[0].name);
    int named =
        profile_find_sample_type(profile, profile_string(profile, parser->default_type_name));

    profile->period *= parser->period_scale;
    profile->default_sample_type = named >= 0 ? (u32)named : profile->sample_type_count - 1;
    if (strcmp(first, "samples") != 0 && strcmp(first, "calls") != 0)
        profile->folded_sample_type = profile->default_sample_type;
}

struct input input_parse_pprof(const void *data, size_t size)
{
    static void (*const passes[])(struct parser *, struct field *) = {read_string, read_definition,
                                                                      read_location, read_sample};
    struct parser parser = {.profile = profile_new(),
                            .mappings = TABLE_OF(u32),
                            .functions = TABLE_OF(struct profile_function),
                            .locations = TABLE_OF(u32),
                            .period_scale = 1};

    parser.input.profile = parser.profile;
    for (size_t pass = 0; pass < COUNT_OF(passes); pass++) {
        struct reader message = reader_over(data, size);

        for (struct field field; !parser.input.problem && protobuf_next(&message, &field);)
            passes[pass](&parser, &field);
        if (message.failed)
            damaged(&parser, "a record is cut short or malformed");
    }
    if (parser.profile->sample_type_count)
        choose_types(&parser);
    else
        damaged(&parser, "it has no sample type");
    array_free(&parser.strings);
    table_free(&parser.mappings);
    table_free(&parser.functions);
    table_free(&parser.locations);
    table_free(&parser.comments);
    buffer_free(&parser.text);
    array_free(&parser.lines);
    array_free(&parser.labels);
    array_free(&parser.stack);
    return input_finish(parser.input);
}
