/* Reads strings, arrays, symbols and the names of classes. */
#include "runtime/ruby/ruby.h"

#define ID_KIND_BITS 4
#define LAST_OPERATOR_ID 255
#define SYMBOLS_PER_LIST 512
#define MAX_CLASS_VARIABLES 1024

/* From 3.3 a class has fields for these. Before, they are among its instance variables. */
#define CLASS_NAME 152
#define CLASS_NAME_IS_PERMANENT 149
#define CLASS_ATTACHED_TO_3 128
#define CLASS_ATTACHED_TO_4 136

/* 3.1 keeps those in a hash table. */
#define CLASS_EXTENSION 24
#define EXTENSION_VARIABLES 8
#define TABLE_END 40
#define TABLE_ENTRIES 48

/* 3.2 keeps them in an array, whose names are in a chain of shapes. */
#define CLASS_VARIABLES 32
#define VM_SHAPES 376

struct shape {
    u64 children;
    u64 name;
    u32 end;
    u32 unused[2];
    u32 parent;
};

bool ruby_read_text(const struct ruby_heap *heap, u64 string, struct buffer *to)
{
    u64 words[4];

    if (string % 8 || !memory_read(heap->memory, string, words, sizeof(words)) ||
        (words[0] & RUBY_TYPE_MASK) != RUBY_TYPE_STRING)
        return false;

    struct ruby_text text =
        ruby_text_of(&heap->config->layout, string, words[0], words[2], words[3]);

    if (!memory_append(heap->memory, text.data, MIN(text.length, RUBY_MAX_TEXT), to))
        return false;
    buffer_add_text(to, text.length > RUBY_MAX_TEXT ? "…" : "");
    return true;
}

u64 ruby_array_item(const struct ruby_heap *heap, u64 array, u64 index)
{
    u64 words[RUBY_OBJECT_SIZE / 8];

    if (!memory_read(heap->memory, array, words, sizeof(words)) ||
        (words[0] & RUBY_TYPE_MASK) != RUBY_TYPE_ARRAY)
        return 0;
    if (words[0] & RUBY_FLAG_EMBEDDING)
        return index < (words[0] >> 15 & 127) ? memory_word(heap->memory, array + 16 + 8 * index)
                                              : 0;
    return index < words[2] ? memory_word(heap->memory, words[4] + 8 * index) : 0;
}

/* Each symbol has two items, of which the first is its name. */
bool ruby_read_symbol(const struct ruby_heap *heap, u64 id, struct buffer *to)
{
    u64 number = id > LAST_OPERATOR_ID ? id >> ID_KIND_BITS : id;
    u64 list = ruby_array_item(heap, memory_word(heap->memory, heap->symbols_variable),
                               number / SYMBOLS_PER_LIST);

    return ruby_read_text(heap, ruby_array_item(heap, list, number % SYMBOLS_PER_LIST * 2), to);
}

static bool symbol_is(const struct ruby_heap *heap, u64 id, const char *name)
{
    SCOPED struct buffer text = {0};

    return ruby_read_symbol(heap, id, &text) && strcmp(buffer_text(&text), name) == 0;
}

static u64 variable_in_table(const struct ruby_heap *heap, u64 class, const char *name)
{
    const struct memory *memory = heap->memory;
    u64 table =
        memory_word(memory, memory_word(memory, class + CLASS_EXTENSION) + EXTENSION_VARIABLES);
    u64 entries = memory_word(memory, table + TABLE_ENTRIES),
        end = memory_word(memory, table + TABLE_END);
    u64 entry[3];

    for (u64 i = 0; i < MIN(end, MAX_CLASS_VARIABLES) &&
                    memory_read(memory, entries + i * sizeof(entry), entry, sizeof(entry));
         i++)
        if (entry[0] != UINT64_MAX && symbol_is(heap, entry[1], name))
            return entry[2];
    return 0;
}

static u64 variable_in_shape(const struct ruby_heap *heap, u64 class, const char *name)
{
    const struct memory *memory = heap->memory;
    u64 shapes = memory_word(memory, heap->config->vm + VM_SHAPES);
    struct shape shape = {.parent = memory_word(memory, class) >> 32};

    for (int i = 0;
         i < MAX_CLASS_VARIABLES && shape.parent != UINT32_MAX &&
         memory_read(memory, shapes + shape.parent * sizeof(shape), &shape, sizeof(shape));
         i++)
        if (shape.end && symbol_is(heap, shape.name, name))
            return memory_word(memory, memory_word(memory, class + CLASS_VARIABLES) +
                                           8ULL * (shape.end - 1));
    return 0;
}

static u64 class_variable(const struct ruby_heap *heap, u64 class, const char *name)
{
    return heap->config->layout.version == 31 ? variable_in_table(heap, class, name)
                                              : variable_in_shape(heap, class, name);
}

void ruby_read_owner(const struct ruby_heap *heap, u64 class, struct buffer *to)
{
    const struct memory *memory = heap->memory;
    u16 version = heap->config->layout.version;
    bool is_singleton = (memory_word(memory, class) & RUBY_TYPE_MASK) == RUBY_TYPE_CLASS &&
                        (memory_word(memory, class) >> (version < 34 ? 12 : 13) & 1);

    if (is_singleton)
        class = version < 33 ? class_variable(heap, class, "__attached__")
                             : memory_word(memory, class + (version < 40 ? CLASS_ATTACHED_TO_3
                                                                         : CLASS_ATTACHED_TO_4));

    u64 type = class % 8 ? 0 : memory_word(memory, class) & RUBY_TYPE_MASK;

    if ((type != RUBY_TYPE_CLASS && type != RUBY_TYPE_MODULE) ||
        (version >= 33 && !(memory_u32(memory, class + CLASS_NAME_IS_PERMANENT) & 1)))
        return;
    if (ruby_read_text(heap,
                       version < 33 ? class_variable(heap, class, "__classpath__")
                                    : memory_word(memory, class + CLASS_NAME),
                       to))
        buffer_add_byte(to, is_singleton ? '.' : '#');
}
