/* Google's profile.proto, gzipped. Its ids start at 1, where the profile's start at 0. */
#include "output/format.h"

#include "profile/pprof_fields.h"

#include <errno.h>
#include <libdeflate.h>

static void put_varint(struct buffer *out, u64 value)
{
    for (; value >= 0x80; value >>= 7)
        buffer_add_byte(out, value | 0x80);
    buffer_add_byte(out, value);
}

static void put_number(struct buffer *out, u32 field, u64 value)
{
    put_varint(out, field << 3 | WIRE_VARINT);
    put_varint(out, value);
}

static void put_bytes(struct buffer *out, u32 field, const void *data, size_t size)
{
    put_varint(out, field << 3 | WIRE_BYTES);
    put_varint(out, size);
    buffer_add(out, data, size);
}

/* Empties `message` for its next use. */
static void put_message(struct buffer *out, u32 field, struct buffer *message)
{
    put_bytes(out, field, message->data, message->size);
    message->size = 0;
}

/* The fields of a message are numbered from 1, and a zero need not be written. */
#define put_fields(message, ...)                                                                   \
    do {                                                                                           \
        const u64 values_[] = {__VA_ARGS__};                                                       \
        for (size_t i_ = 0; i_ < COUNT_OF(values_); i_++)                                          \
            if (values_[i_])                                                                       \
                put_number(message, i_ + 1, values_[i_]);                                          \
    } while (0)

struct encoder {
    const struct profile *profile;
    struct buffer out;
    struct buffer message;
    struct buffer part;
    struct table addresses;
};

static void put_sample_type(struct encoder *encoder, u32 field,
                            const struct profile_sample_type *type)
{
    put_fields(&encoder->message, type->name, type->unit);
    put_message(&encoder->out, field, &encoder->message);
}

static void put_sample(struct encoder *encoder, u32 id)
{
    struct profile_sample sample = profile_sample(encoder->profile, id);
    bool is_subtracted = profile_is_base(encoder->profile, sample.label_set);
    size_t label_count;
    const struct profile_label *labels =
        profile_labels(encoder->profile, sample.label_set, &label_count);

    for (size_t i = 0; i < sample.location_count; i++)
        put_varint(&encoder->part, sample.locations[i] + 1);
    put_message(&encoder->message, SAMPLE_LOCATIONS, &encoder->part);
    for (size_t i = 0; i < encoder->profile->sample_type_count; i++)
        put_varint(&encoder->part, is_subtracted ? -sample.values[i] : sample.values[i]);
    put_message(&encoder->message, SAMPLE_VALUES, &encoder->part);
    for (size_t i = 0; i < label_count; i++) {
        put_fields(&encoder->part, labels[i].key, labels[i].text, labels[i].number, labels[i].unit);
        put_message(&encoder->message, SAMPLE_LABEL, &encoder->part);
    }
    put_message(&encoder->out, SAMPLE, &encoder->message);
}

static void put_mapping(struct encoder *encoder, u32 id)
{
    const struct profile_mapping *mapping = &encoder->profile->mappings.items[id];

    /* It has functions, file names, lines and inlined frames, as far as there are any. Without
     * these flags pprof would look for the file on the viewer's machine. */
    put_fields(&encoder->message, id + 1, mapping->start, mapping->end, mapping->offset,
               mapping->file, mapping->build_id, true, true, true, true);
    put_message(&encoder->out, MAPPING, &encoder->message);
}

/* A profile that grows keeps its ids, so a made-up address is the same each time. */
static u64 address_of(struct encoder *encoder, u32 id)
{
    const u64 first_made_up = 1ULL << 62;
    u64 address = profile_location(encoder->profile, id)->address;
    bool is_new;

    if (!encoder->profile->needs_distinct_addresses)
        return address;
    table_intern(&encoder->addresses, &address, sizeof(address), &is_new);
    return address && is_new ? address : first_made_up + id;
}

static void put_location(struct encoder *encoder, u32 id)
{
    const struct profile_location *location = profile_location(encoder->profile, id);
    u32 mapping = location->mapping == PROFILE_NO_MAPPING ? 0 : location->mapping + 1;

    put_fields(&encoder->message, id + 1, mapping, address_of(encoder, id));
    for (size_t i = 0; i < location->line_count; i++) {
        put_fields(&encoder->part, location->lines[i].function + 1, location->lines[i].line);
        put_message(&encoder->message, LOCATION_LINE, &encoder->part);
    }
    put_message(&encoder->out, LOCATION, &encoder->message);
}

static void put_function(struct encoder *encoder, u32 id)
{
    const struct profile_function *function = profile_function(encoder->profile, id);

    /* No system name: pprof would demangle it over the name, and turn <module> into nothing. */
    put_fields(&encoder->message, id + 1, function->name, 0, function->file, function->first_line);
    put_message(&encoder->out, FUNCTION, &encoder->message);
}

static void put_profile(struct encoder *encoder)
{
    const struct profile *profile = encoder->profile;
    const struct profile_sample_type *default_type =
        &profile->sample_types[profile->default_sample_type];
    struct buffer *out = &encoder->out;

    for (u32 i = 0; i < profile->sample_type_count; i++)
        put_sample_type(encoder, SAMPLE_TYPE, &profile->sample_types[i]);
    for (u32 id = 0; id < profile_sample_count(profile); id++)
        put_sample(encoder, id);
    for (u32 id = 0; id < profile->mappings.count; id++)
        put_mapping(encoder, id);
    for (u32 id = 0; id < table_count(&profile->locations); id++)
        put_location(encoder, id);
    for (u32 id = 0; id < table_count(&profile->functions); id++)
        put_function(encoder, id);
    for (u32 id = 0; id < table_count(&profile->strings); id++)
        put_bytes(out, STRING_TABLE, profile_string(profile, id),
                  strlen(profile_string(profile, id)));
    put_number(out, TIME_NANOS, profile->start_time_ns);
    put_number(out, DURATION_NANOS, profile->duration_ns);
    put_sample_type(encoder, PERIOD_TYPE,
                    profile->period_type.name ? &profile->period_type : default_type);
    put_number(out, PERIOD, profile->period);
    array_for_each (comment, &profile->comments)
        put_number(out, COMMENT, *comment);
    put_number(out, DEFAULT_SAMPLE_TYPE, default_type->name);
}

static int compress_gzip(const struct buffer *in, struct buffer *out)
{
    const int usual_level = 6;
    struct libdeflate_compressor *compressor = libdeflate_alloc_compressor(usual_level);

    if (!compressor)
        return -ENOMEM;

    size_t room = libdeflate_gzip_compress_bound(compressor, in->size);
    SCOPED void *packed = alloc_resize(NULL, room);

    buffer_add(out, packed, libdeflate_gzip_compress(compressor, in->data, in->size, packed, room));
    libdeflate_free_compressor(compressor);
    return 0;
}

int pprof_encode(const struct profile *profile, const struct grouping *grouping, struct buffer *out)
{
    struct encoder encoder = {.profile = profile};

    (void)grouping; /* pprof has labels */
    put_profile(&encoder);

    int error = compress_gzip(&encoder.out, out);

    buffer_free(&encoder.out);
    buffer_free(&encoder.message);
    buffer_free(&encoder.part);
    table_free(&encoder.addresses);
    return error;
}
