/* Reads a JVM's objects, which its collector may move at any time. */
#include "runtime/jvm/jvm.h"

#include "base/clock.h"
#include "base/text.h"

#include <poll.h>

#define MAX_STRING_SIZE 1024
#define COLLECTION_PATIENCE (250 * NS_PER_MS)

bool java_read_string(struct java java, u64 string, struct buffer *to)
{
    const struct java_objects *objects = &java.jvm->objects;
    u64 array = string ? java_reference_at(java, string + objects->string_bytes) : 0;
    u32 size = memory_u32(java.memory, array + objects->array_length);
    SCOPED struct buffer bytes = {0};
    bool is_read = array && memory_append(java.memory, array + objects->byte_array_items,
                                          MIN(size, MAX_STRING_SIZE), &bytes);

    text_add_units(to, bytes.data, bytes.size,
                   (u8)memory_u16(java.memory, string + objects->string_is_wide) ? 2 : 1);
    if (is_read && size > MAX_STRING_SIZE)
        buffer_add_text(to, "…");
    return is_read;
}

bool java_has_not_collected(struct java java, u32 collections)
{
    struct memory live = memory_live(java.memory);

    return !(u8)memory_u32(&live, java.jvm->is_collecting) &&
           memory_u32(&live, java.jvm->collections) == collections;
}

u64 java_class_of(struct java java, u64 object)
{
    const struct java_objects *objects = &java.jvm->objects;
    u64 words[2] = {0};

    if (object - objects->heap_start >= objects->heap_size ||
        !memory_read(java.memory, object, words, objects->class_size ? 16 : 8))
        return 0;
    return java_decode_class(objects, words[0], words[1]);
}

u64 java_reference_at(struct java java, u64 address)
{
    u64 word = 0;

    memory_read(java.memory, address, &word, java.jvm->objects.reference_size);
    return java_decode_reference(&java.jvm->objects, word);
}

u64 java_follow(struct java java, u64 object, const char *field)
{
    u32 offset = java_field_offset(java, java_class_of(java, object), field);

    return offset ? java_reference_at(java, object + offset) : 0;
}

u64 java_mirror_of(struct java java, u64 class)
{
    return memory_word(java.memory, memory_word(java.memory, class + java.jvm->class_mirror));
}

u64 java_follow_static(struct java java, u64 class, const char *field)
{
    u32 offset = java_field_offset(java, class, field);

    return offset ? java_reference_at(java, java_mirror_of(java, class) + offset) : 0;
}

u32 java_number(struct java java, u64 object, const char *field)
{
    u32 offset = java_field_offset(java, java_class_of(java, object), field);

    return offset ? memory_u32(java.memory, object + offset) : 0;
}

u32 java_length(struct java java, u64 array)
{
    return array ? memory_u32(java.memory, array + java.jvm->objects.array_length) : 0;
}

u64 java_item(struct java java, u64 array, u64 index)
{
    return java_reference_at(java, array + java.jvm->objects.object_array_items +
                                       index * java.jvm->objects.reference_size);
}

static bool has_guest(const struct script_function *function)
{
    while (function && function->role < ROLE_GUEST)
        function = function->inlined_into;
    return function;
}

bool java_read_between_collections(struct java java, java_reader *read, u64 address,
                                   struct script_function *function)
{
    for (u64 deadline = now_ns() + COLLECTION_PATIENCE;;) {
        struct memory cached = memory_cached(java.memory);
        u32 collections = memory_u32(&cached, java.jvm->collections);
        bool was_collecting = (u8)memory_u32(&cached, java.jvm->is_collecting);
        bool is_read = read((struct java){java.jvm, &cached}, address, function);

        page_cache_free(cached.cache);
        if (!has_guest(function) || (!was_collecting && java_has_not_collected(java, collections)))
            return is_read;
        script_function_free(function);
        *function = (struct script_function){0};
        do {
            if (now_ns() > deadline || !java.memory->tid)
                return false;
        } while ((u8)memory_u32(java.memory, java.jvm->is_collecting) && !poll(NULL, 0, 1));
    }
}
