/* Reads untrusted bytes. A read past the end gives zeros and sets `failed`, which stays set. */
#pragma once

#include "types.h"

#include <string.h>

struct reader {
    const u8 *next;
    const u8 *end;
    bool failed;
};

static inline struct reader reader_over(const void *data, size_t size)
{
    return (struct reader){.next = data, .end = size ? (const u8 *)data + size : data};
}

static inline size_t reader_left(const struct reader *reader)
{
    return reader->end - reader->next;
}

/* Moves past `size` bytes and returns them, or null. */
static inline const void *reader_take(struct reader *reader, u64 size)
{
    const u8 *bytes = reader->next;

    if (size > reader_left(reader)) {
        reader->next = reader->end;
        reader->failed = true;
        return NULL;
    }
    if (size)
        reader->next += size;
    return bytes;
}

/* Moves past `size` bytes and returns a reader of them. */
static inline struct reader reader_split(struct reader *reader, u64 size)
{
    const void *bytes = reader_take(reader, size);

    return bytes ? reader_over(bytes, size) : *reader;
}

/* Little-endian, of at most 8 bytes. */
static inline u64 reader_unsigned(struct reader *reader, size_t size)
{
    const void *bytes = reader_take(reader, size);
    u64 value = 0;

    if (bytes)
        memcpy(&value, bytes, size);
    return value;
}

static inline u8 reader_byte(struct reader *reader)
{
    return reader_unsigned(reader, 1);
}

static inline u64 reader_leb128(struct reader *reader, bool is_signed)
{
    u64 value = 0, shift = 0;
    u8 byte;

    do {
        byte = reader_byte(reader);
        if (shift < 64)
            value |= (u64)(byte & 0x7f) << shift;
        shift += 7;
    } while (byte & 0x80);
    return is_signed && (byte & 0x40) && shift < 64 ? value | ~0ULL << shift : value;
}

static inline u64 reader_uleb(struct reader *reader)
{
    return reader_leb128(reader, false);
}

static inline s64 reader_sleb(struct reader *reader)
{
    return (s64)reader_leb128(reader, true);
}

/* A zero-terminated string; empty if there is none. */
static inline const char *reader_text(struct reader *reader)
{
    size_t left = reader_left(reader);
    const char *text =
        reader_take(reader, (left ? strnlen((const char *)reader->next, left) : 0) + 1);

    return text ? text : "";
}
