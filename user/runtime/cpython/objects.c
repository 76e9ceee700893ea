#include "runtime/cpython/objects.h"

#include "base/reader.h"
#include "base/alloc.h"
#include "base/text.h"

#define MAX_DICT_ENTRIES 65536
#define MAX_DICT_SLOTS_TRIED 128
#define FRAME_STACK_TOP 64
#define ELLIPSIS 0x2026
#define TYPE_HAS_INLINE_VALUES (1 << 2)
#define TYPE_HAS_MANAGED_DICT (1 << 4)

bool cpython_read_text(const struct cpython_heap *heap, u64 text, struct buffer *out)
{
    const struct cpython_offsets *offsets = &heap->layout->walker;
    u8 header[CPYTHON_OBJECT_SIZE], bytes[4 * CPYTHON_MAX_TEXT_LENGTH];
    u64 length;
    u32 state;

    if (!memory_read(heap->memory, text, header, offsets->text_ascii_data))
        return false;
    memcpy(&length, header + offsets->text_length, sizeof(length));
    memcpy(&state, header + offsets->text_state, sizeof(state));

    u64 width = cpython_text_width(offsets, state);
    u64 data = text + cpython_text_data(offsets, state);
    u64 size = MIN(length, CPYTHON_MAX_TEXT_LENGTH) * width;

    /* An instance of a subclass of str points at its characters. */
    if (data == text)
        data = memory_word(heap->memory, text + offsets->text_compact_data);
    if ((width != 1 && width != 2 && width != 4) || !memory_read(heap->memory, data, bytes, size))
        return false;
    for (struct reader reader = reader_over(bytes, size); reader_left(&reader);)
        text_add_character(out, reader_unsigned(&reader, width));
    if (length > CPYTHON_MAX_TEXT_LENGTH)
        text_add_character(out, ELLIPSIS);
    return true;
}

static bool text_equals(const struct cpython_heap *heap, u64 text, const char *expected)
{
    SCOPED struct buffer found = {0};

    return memory_word(heap->memory, text + heap->layout->walker.text_length) == strlen(expected) &&
           cpython_read_text(heap, text, &found) && strcmp(buffer_text(&found), expected) == 0;
}

struct dict_keys cpython_read_keys(const struct cpython_heap *heap, u64 address)
{
    struct dict_keys keys = {.stride = 3};
    u64 header[5];

    if (!memory_read(heap->memory, address, header, sizeof(header)))
        return keys;
    if (heap->layout->minor <= 10) {
        keys.slots = address + 40;
        keys.slot_count = header[1];
        keys.entry_count = header[4];
    } else {
        keys.slots = address + 32;
        keys.slot_count = 1ULL << header[1] % 64;
        keys.entry_count = header[3];
        keys.stride -= (u8)(header[1] >> 16) != 0; /* it has only text keys */
    }
    keys.slot_size = keys.slot_count <= 0xff ? 1 : keys.slot_count <= 0xffff ? 2 : 4;
    keys.entries = keys.slots + keys.slot_count * keys.slot_size;
    keys.entry_count = MIN(keys.entry_count, MIN(keys.slot_count, UINT32_MAX));
    keys.is_shared = header[0] != 1;
    return keys;
}

/* Instances share their keys; each then has its own array of `values`. */
static u64 find_text_key(const struct cpython_heap *heap, u64 address, u64 values, const char *key)
{
    struct dict_keys keys = cpython_read_keys(heap, address);

    keys.entry_count = MIN(keys.entry_count, MAX_DICT_ENTRIES);

    size_t size = keys.entry_count * keys.stride * sizeof(u64);
    SCOPED u64 *words = alloc_zeroed(size);
    u64 value = 0;

    if (!memory_read(heap->memory, keys.entries, words, size))
        keys.entry_count = 0;
    for (size_t i = 0; i < keys.entry_count && !value; i++) {
        const u64 *pair = &words[(i + 1) * keys.stride - 2];

        if (pair[0] && text_equals(heap, pair[0], key))
            value = values ? memory_word(heap->memory, values + i * sizeof(u64)) : pair[1];
    }
    return value;
}

u64 cpython_dict_values(const struct cpython_heap *heap, u64 dict)
{
    u64 values = memory_word(heap->memory, dict + heap->layout->dict_values);

    return values && heap->layout->minor >= 13 ? values + sizeof(u64) : values;
}

u64 cpython_dict_get_text(const struct cpython_heap *heap, u64 dict, const char *key)
{
    if (!dict)
        return 0;

    return find_text_key(heap, memory_word(heap->memory, dict + heap->layout->dict_keys),
                         cpython_dict_values(heap, dict), key);
}

/* An integer below 2^61 is its own hash. The slots are tried in the dictionary's own order. */
u64 cpython_dict_get_integer(const struct cpython_heap *heap, u64 dict, u64 key)
{
    struct dict_keys keys =
        cpython_read_keys(heap, memory_word(heap->memory, dict + heap->layout->dict_keys));
    u64 slot = key, rest = key, empty = (1ULL << 8 * keys.slot_size) - 1;

    for (int tried = 0; tried < MAX_DICT_SLOTS_TRIED && keys.entry_count && keys.stride == 3;
         tried++) {
        u64 index = 0, entry[3];

        slot &= keys.slot_count - 1;
        if (!memory_read(heap->memory, keys.slots + slot * keys.slot_size, &index,
                         keys.slot_size) ||
            index == empty)
            break;
        if (index < keys.entry_count &&
            memory_read(heap->memory, keys.entries + index * sizeof(entry), entry, sizeof(entry)) &&
            entry[0] == key)
            return entry[2];
        rest >>= 5;
        slot = 5 * slot + rest + 1;
    }
    return 0;
}

u64 cpython_dict_length(const struct cpython_heap *heap, u64 dict)
{
    return memory_word(heap->memory, dict + heap->layout->object_size);
}

struct type_shape cpython_read_shape(const struct cpython_heap *heap, u64 type)
{
    const struct cpython_layout *layout = heap->layout;
    struct type_shape shape = {
        .flags = memory_word(heap->memory, type + layout->type_flags),
        .basic_size = memory_word(heap->memory, type + layout->type_basic_size),
        .dict_offset = (s64)memory_word(heap->memory, type + layout->type_dict_offset)};

    shape.has_managed_dict = layout->minor >= 11 && (shape.flags & TYPE_HAS_MANAGED_DICT);
    if (shape.has_managed_dict)
        shape.keys = memory_word(heap->memory, type + layout->type_cached_keys);
    return shape;
}

/* From 3.11 an instance has no dictionary until one is asked for. These words lie before it. */
struct attributes cpython_find_attributes(const struct cpython_heap *heap, u64 object,
                                          const struct type_shape *shape)
{
    const struct cpython_layout *layout = heap->layout;

    if (!shape->has_managed_dict)
        return (struct attributes){
            .dict = shape->dict_offset > 0 ? memory_word(heap->memory, object + shape->dict_offset)
                                           : 0};

    u64 dict = memory_word(heap->memory, object - (layout->is_free_threaded ? 8 : 24));
    u64 values = 0;

    if (layout->minor == 11)
        values = memory_word(heap->memory, object - 32);
    else if (layout->minor == 12 && (dict & 1))
        values = dict + 1;
    else if (layout->minor >= 13 && !dict && (shape->flags & TYPE_HAS_INLINE_VALUES))
        values = object + shape->basic_size + sizeof(u64);
    return (struct attributes){values ? 0 : dict, values};
}

u64 cpython_attribute(const struct cpython_heap *heap, u64 object, const char *name)
{
    u64 type = object ? memory_word(heap->memory, object + heap->layout->walker.object_type) : 0;

    if (!type)
        return 0;

    struct type_shape shape = cpython_read_shape(heap, type);
    struct attributes attributes = cpython_find_attributes(heap, object, &shape);

    return attributes.values ? find_text_key(heap, shape.keys, attributes.values, name)
                             : cpython_dict_get_text(heap, attributes.dict, name);
}

u64 cpython_generator_frame(const struct cpython_layout *layout)
{
    return layout->object_size + sizeof(u64) * (layout->minor < 11    ? 0
                                                : layout->minor == 11 ? 8
                                                                      : 7);
}

u64 cpython_first_local(const struct cpython_layout *layout, u64 frame)
{
    return frame + (layout->walker.frame_entry + sizeof(u64)) / sizeof(u64) * sizeof(u64);
}

u64 cpython_stack_top(const struct cpython_heap *heap, u64 frame, u64 locals)
{
    u64 top = memory_word(heap->memory, frame + FRAME_STACK_TOP);

    if (heap->layout->minor < 10)
        return memory_word(heap->memory, frame + FRAME_STACK_TOP + sizeof(u64));
    if (heap->layout->minor == 10)
        return top +
               sizeof(u64) * memory_u32(heap->memory, frame + FRAME_STACK_TOP + 2 * sizeof(u64));
    return heap->layout->minor >= 14 ? top : locals + sizeof(u64) * (u32)top;
}
