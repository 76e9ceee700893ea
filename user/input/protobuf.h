/* Protocol buffers, a field at a time. Damage sets the reader's `failed`. */
#pragma once

#include "base/reader.h"
#include "profile/pprof_fields.h"

#define MAX_FLAT_FIELD 7

struct field {
    u64 number;
    u64 value;
    bool has_bytes;
    struct reader bytes;
};

/* False at the end, and at damage. */
static inline bool protobuf_next(struct reader *message, struct field *field)
{
    if (!reader_left(message) || message->failed)
        return false;

    u64 tag = reader_uleb(message), wire = tag & 7;

    *field = (struct field){.number = tag >> 3, .has_bytes = wire == WIRE_BYTES};
    if (wire == WIRE_VARINT)
        field->value = reader_uleb(message);
    else if (wire == WIRE_BYTES)
        field->bytes = reader_split(message, reader_uleb(message));
    else if (wire == WIRE_FIXED_64 || wire == WIRE_FIXED_32)
        field->value = reader_unsigned(message, wire == WIRE_FIXED_64 ? 8 : 4);
    else
        message->failed = true;
    message->failed |= !field->number;
    return !message->failed;
}

/* Takes the next number of a repeated field, which may be packed or not. */
static inline bool protobuf_next_number(struct field *field, u64 *value)
{
    if (!field->has_bytes) {
        *value = field->value;
        field->has_bytes = true; /* and there are none, so this was the last */
        return true;
    }
    if (!reader_left(&field->bytes))
        return false;
    *value = reader_uleb(&field->bytes);
    return !field->bytes.failed;
}

/* The numbers in a message, by field. One that is not written is 0. */
struct flat_message {
    u64 at[MAX_FLAT_FIELD + 1];
    bool is_damaged;
};

static inline struct flat_message protobuf_flatten(const struct field *outer)
{
    struct reader message = outer->bytes;
    struct flat_message flat = {0};

    for (struct field field; protobuf_next(&message, &field);)
        if (field.number <= MAX_FLAT_FIELD)
            flat.at[field.number] = field.value;
    flat.is_damaged = message.failed || !outer->has_bytes;
    return flat;
}
