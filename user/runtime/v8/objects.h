/* Reads V8's objects. Whatever is not of the expected type reads as 0 or as nothing. */
#pragma once

#include "runtime/v8/node.h"

#define V8_FIRST_NONSTRING_TYPE 128
#define V8_NO_TYPE UINT32_MAX
#define V8_WEAK_BIT 2

/* Bits of a string's type. */
#define STRING_FORM 7
#define STRING_IS_NARROW 8
#define STRING_IS_UNCACHED 16

enum string_form {
    STRING_FLAT,
    STRING_ROPE,
    STRING_EXTERNAL,
    STRING_SLICE,
    STRING_FORWARDED = 5,
};

static inline u64 v8_field(struct v8 v8, u64 object, u64 offset)
{
    return v8_is_object(object) ? memory_word(v8.memory, object - 1 + offset) : 0;
}

static inline s32 v8_integer(u64 word)
{
    return (s32)(word >> 32);
}

static inline u64 v8_item(struct v8 v8, u64 array, u64 index)
{
    return v8_field(v8, array, V8_ARRAY_ITEMS + 8 * index);
}

static inline u32 v8_length(struct v8 v8, u64 array)
{
    return (u32)v8_integer(v8_field(v8, array, V8_ARRAY_LENGTH));
}

/* V8_NO_TYPE if the word is no object. */
u32 v8_type(struct v8 v8, u64 word);

/* Appends the contents of an array of bytes. */
bool v8_read_bytes(struct v8 v8, u64 array, struct buffer *bytes);

/* A part of a string that lies in one piece. */
struct v8_characters {
    u64 address;
    u32 count;
    u32 unit; /* 1 for Latin-1, or 2 for UTF-16 */
};

/* The longest part that starts at `index`. Its count is 0 past the end, or if it cannot be read. */
struct v8_characters v8_characters_at(struct v8 v8, u64 string, u32 index);
u32 v8_string_length(struct v8 v8, u64 string);

/* Appends its first `limit` characters as UTF-8. False if it is no string. */
bool v8_read_string(struct v8 v8, u64 string, u32 limit, struct buffer *text);
