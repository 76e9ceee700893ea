/* Tells one Lua prototype from another, and copies what names it. */
#include "runtime/lua_walker.h"

#define FILE_ENDING 0x61756c2e /* .lua */

static __always_inline const struct lua_array *array_of(const struct lua_layout *layout, u64 kind)
{
    return &layout->arrays[kind % 8];
}

/* The string at an index of the current array, or 0. */
static __always_inline u64 name_at(struct capture *capture, const struct lua_layout *layout,
                                   u64 index)
{
    struct walker *walker = walker_of(capture);
    const struct lua_array *array = array_of(layout, walker->array);
    u64 item = peek(capture, walker->proto + array->address) + index * array->stride;

    if (walker->array == LUA_CONSTANTS &&
        (peek8(capture, item + LUA_VALUE_TAG) & LUA_TYPE_MASK) != LUA_TYPE_STRING)
        return 0;
    return peek(capture, item);
}

static __always_inline u64 text_length(struct capture *capture, const struct lua_layout *layout,
                                       u64 text)
{
    u64 header = peek(capture, text + 8);

    return lua_text_length(&layout->state, header, peek(capture, text + 16));
}

static __always_inline u64 text_data(struct capture *capture, const struct lua_layout *layout,
                                     u64 text)
{
    return layout->state.minor >= 5 && lua_text_is_long(&layout->state, peek(capture, text + 8))
               ? peek(capture, text + LUA_TEXT_DATA)
               : text + LUA_TEXT_DATA;
}

/* Nothing numbers a prototype, and a new one often gets all the addresses of one just freed. A file
 * is known by its name. For any other chunk, the names in it are checked as well. */
GLOBAL int lua_check_proto(struct capture *capture, const struct lua_layout *layout)
{
    NOT_NULL(capture && layout);

    struct walker *walker = walker_of(capture);
    u64 proto = walker->proto, source = peek(capture, proto + layout->proto_source);

    if (source != walker->source) {
        u64 length = text_length(capture, layout, source),
            data = text_data(capture, layout, source);
        u64 tail = peek_bytes(capture, data + length - 8);

        walker->source = source;
        walker->source_check = hash_mix(hash_mix(length, peek32(capture, source + LUA_TEXT_HASH)),
                                        length < 8 ? 0 : tail);
        walker->source_is_file = peek8(capture, data) == '@' && tail >> 32 == FILE_ENDING;
    }

    u64 key =
        hash_mix(walker->source_check, peek(capture, proto + layout->arrays[LUA_CODE].address));

    key = hash_mix(key, peek32(capture, proto + layout->arrays[LUA_CODE].count));
    key = hash_mix(key, peek(capture, proto + layout->arrays[LUA_CONSTANTS].address));
    walker->proto_key = hash_mix(key, peek32(capture, proto + layout->proto_first_line));
    walker->checked_proto = proto;
    walker->array = walker->item = 0;
    walker->step = walker->source_is_file ? STEP_ADD_FRAME : STEP_CHECK_NAMES;
    return 0;
}

GLOBAL u64 lua_next_name(struct capture *capture, const struct lua_layout *layout, u32 limit)
{
    NOT_NULL(capture && layout);

    struct walker *walker = walker_of(capture);

    if (walker->item < limit &&
        walker->item < peek32(capture, walker->proto + array_of(layout, walker->array)->count))
        return name_at(capture, layout, walker->item++);
    walker->array++;
    walker->item = 0;
    return 0;
}

GLOBAL int lua_copy_proto(struct capture *capture, const struct lua_layout *layout)
{
    NOT_NULL(capture && layout);

    struct walker *walker = walker_of(capture);
    u64 source = peek(capture, walker->proto + layout->proto_source),
        length = text_length(capture, layout, source);

    function_add_memory(&capture->script, walker->proto, layout->proto_size);
    if (source) {
        function_add_memory(&capture->script, source, LUA_TEXT_DATA + 8);
        function_add_memory(&capture->script, text_data(capture, layout, source),
                            length < LUA_MAX_SOURCE ? length : LUA_MAX_SOURCE);
    }
    for (u64 kind = 0; kind < LUA_ARRAY_COUNT; kind++) {
        const struct lua_array *array = array_of(layout, kind);

        function_add_memory(&capture->script, peek(capture, walker->proto + array->address),
                            (u64)peek32(capture, walker->proto + array->count) * array->stride);
    }
    return 0;
}
