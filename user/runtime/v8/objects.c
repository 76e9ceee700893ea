#include "runtime/v8/objects.h"

#include "base/text.h"

#define MAX_STRING_NESTING 256

#define STRING_LENGTH 12
#define STRING_CONTENTS 16 /* its characters, or the string that it is made from */
#define STRING_SECOND 24   /* a rope's second half, a slice's start, or external characters */

u32 v8_type(struct v8 v8, u64 word)
{
    u64 map = v8_field(v8, word, 0);

    /* While the collector has moved an object, its map's place leads to the copy. */
    if (map && map % 8 == 0)
        map = memory_word(v8.memory, map);

    u16 type;

    return v8_is_object(map) && memory_read(v8.memory, map - 1 + V8_MAP_TYPE, &type, sizeof(type))
               ? type
               : V8_NO_TYPE;
}

bool v8_read_bytes(struct v8 v8, u64 array, struct buffer *bytes)
{
    u32 size = v8_length(v8, array);

    return size <= V8_MAX_TABLE_SIZE &&
           memory_append(v8.memory, array - 1 + V8_ARRAY_ITEMS, size, bytes);
}

u32 v8_string_length(struct v8 v8, u64 string)
{
    return v8_type(v8, string) < V8_FIRST_NONSTRING_TYPE
               ? memory_u32(v8.memory, string - 1 + STRING_LENGTH)
               : 0;
}

struct v8_characters v8_characters_at(struct v8 v8, u64 string, u32 index)
{
    u32 count = UINT32_MAX;

    for (int depth = 0; depth < MAX_STRING_NESTING; depth++) {
        u32 type = v8_type(v8, string), length = v8_string_length(v8, string);
        u32 unit = type & STRING_IS_NARROW ? 1 : 2, form = type & STRING_FORM;

        if (index >= length)
            break;
        count = MIN(count, length - index);
        if (form == STRING_FLAT)
            return (struct v8_characters){string - 1 + STRING_CONTENTS + (u64)unit * index, count,
                                          unit};

        u64 first = v8_field(v8, string, STRING_CONTENTS);
        u64 second = form == STRING_FORWARDED ? 0 : v8_field(v8, string, STRING_SECOND);

        if (form == STRING_EXTERNAL)
            return (struct v8_characters){second + (u64)unit * index,
                                          type & STRING_IS_UNCACHED ? 0 : count, unit};
        string = first;
        if (form == STRING_SLICE) {
            index += v8_integer(second);
        } else if (form == STRING_ROPE && index >= v8_string_length(v8, first)) {
            index -= v8_string_length(v8, first);
            string = second;
        }
    }
    return (struct v8_characters){0};
}

bool v8_read_string(struct v8 v8, u64 string, u32 limit, struct buffer *text)
{
    u32 length = MIN(v8_string_length(v8, string), limit);

    for (u32 done = 0; done < length;) {
        struct v8_characters part = v8_characters_at(v8, string, done);
        SCOPED struct buffer units = {0};

        part.count = MIN(part.count, length - done);
        if (!part.count ||
            !memory_append(v8.memory, part.address, (size_t)part.count * part.unit, &units))
            return false;
        text_add_units(text, units.data, units.size, part.unit);
        done += part.count;
    }
    return v8_type(v8, string) < V8_FIRST_NONSTRING_TYPE;
}
