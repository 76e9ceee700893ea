/* Tells what is an object, and what its type says of it. */
#include "runtime/cpython/walk.h"

#include "arch.h"

#define MAX_BASES 64
#define MAX_TYPES (1 << 17)
#define MAX_BASIC_SIZE (1 << 20)
#define MAX_TYPE_NAME 200
#define MAX_MEMBERS 256
#define MAX_WRAPPED_ITEMS 64
#define MAX_WRAPPING 3

/* The words of a type, after its header. */
enum {
    TYPE_NAME = 1,
    TYPE_ITEM_SIZE = 3,
    TYPE_WEAK_LIST = 24,
    TYPE_MEMBERS = 28,
    TYPE_BASE = 30,
};

#define TYPE_HAS_WORDS_BEFORE (3 << 3)
#define TYPE_IS_READY (1 << 12)
#define TYPE_IS_COLLECTED (1 << 14)
#define TYPE_IS_TUPLE (1 << 26)
#define TYPE_MAKES_TYPES (1U << 31)

#define TEXT_IS_INTERNED 3

struct member {
    u64 name;
    u32 kind, unused;
    u64 offset, flags, description;
};

#define MEMBER_OBJECT 6
#define MEMBER_SLOT 16

static const struct {
    const char *name;
    enum python_kind kind;
} known_types[] = {
    {"NoneType", KIND_LEAF},
    {"float", KIND_LEAF},
    {"complex", KIND_LEAF},
    {"bytes", KIND_LEAF},
    {"int", KIND_INTEGER},
    {"str", KIND_TEXT},
    {"dict", KIND_DICT},
    {"frozendict", KIND_DICT},
    {"list", KIND_LIST},
    {"set", KIND_SET},
    {"frozenset", KIND_SET},
    {"collections.deque", KIND_DEQUE},
    {"type", KIND_TYPE},
    {"module", KIND_MODULE},
    {"code", KIND_CODE},
    {"function", KIND_DEFINITION},
    {"builtin_function_or_method", KIND_DEFINITION},
    {"cython_function_or_method", KIND_DEFINITION},
    {"method_descriptor", KIND_DEFINITION},
    {"classmethod_descriptor", KIND_DEFINITION},
    {"wrapper_descriptor", KIND_DEFINITION},
    {"getset_descriptor", KIND_DEFINITION},
    {"member_descriptor", KIND_DEFINITION},
    {"property", KIND_DEFINITION},
    {"classmethod", KIND_DEFINITION},
    {"staticmethod", KIND_DEFINITION},
    {"cell", KIND_CELL},
    {"frame", KIND_FRAME},
    {"generator", KIND_GENERATOR},
    {"coroutine", KIND_GENERATOR},
    {"async_generator", KIND_GENERATOR},
    {"weakref", KIND_WEAK_REFERENCE},
    {"weakproxy", KIND_WEAK_REFERENCE},
    {"weakcallableproxy", KIND_WEAK_REFERENCE},
    {"weakref.ReferenceType", KIND_WEAK_REFERENCE},
    {"weakref.ProxyType", KIND_WEAK_REFERENCE},
    {"weakref.CallableProxyType", KIND_WEAK_REFERENCE},
    {"bytearray", KIND_BYTE_ARRAY},
    {"array.array", KIND_ARRAY},
    {"numpy.ndarray", KIND_NUMPY},
    {"_ctypes._CData", KIND_CTYPES},
};

static bool is_pointer(u64 word)
{
    return word && word % WORD == 0 && word < POINTER_LIMIT;
}

static bool is_type(const struct python_walk *walk, u64 address)
{
    for (int i = 0; i < MAX_BASES && address != walk->type_of_types; i++) {
        address = python_word(walk, address + walk->layout.walker.object_type);
        if (!is_pointer(address) ||
            !(python_word(walk, address + walk->layout.type_flags) & TYPE_MAKES_TYPES))
            return false;
    }
    return address == walk->type_of_types;
}

static bool read_type_name(const struct python_walk *walk, u64 type, struct buffer *name)
{
    name->size = 0;
    return memory_append_text(walk->heap.memory, python_field(walk, type, TYPE_NAME), MAX_TYPE_NAME,
                              name) &&
           name->size;
}

static void name_members(struct python_walk *walk, u64 address, struct python_type *type)
{
    u64 members = python_field(walk, address, TYPE_MEMBERS);
    SCOPED struct buffer name = {0};
    struct member member;

    for (size_t i = 0;
         members && i < MAX_MEMBERS &&
         memory_read(walk->heap.memory, members + i * sizeof(member), &member, sizeof(member)) &&
         member.name;
         i++) {
        name.size = 0;
        buffer_add_byte(&name, '.');
        if ((member.kind == MEMBER_OBJECT || member.kind == MEMBER_SLOT) &&
            member.offset / WORD < MAX_NAMED_WORDS &&
            memory_append_text(walk->heap.memory, member.name, MAX_TYPE_NAME, &name))
            type->fields[member.offset / WORD] =
                graph_name(walk->graph, NAME_FIELD, buffer_text(&name));
    }
}

/* The words of these lead to what they do not own, or are out of date, or are read by name. */
static bool is_scanned(enum python_kind kind)
{
    return kind == KIND_SCANNED || kind == KIND_CELL || kind == KIND_DEFINITION ||
           kind == KIND_CODE || kind == KIND_CTYPES;
}

/* A class of the program may have the name of a built-in type. It is then on the heap, where only
 * an extension's types have a dot in their name. */
static void take_base(struct python_walk *walk, u64 base, struct python_type *type)
{
    struct type_shape shape = cpython_read_shape(&walk->heap, base);
    SCOPED struct buffer name = {0};

    name_members(walk, base, type);
    /* What a subclass adds comes after the items. */
    if (python_field(walk, base, TYPE_ITEM_SIZE))
        type->items = shape.basic_size;
    if (!read_type_name(walk, base, &name) ||
        ((shape.flags & TYPE_IS_ON_HEAP) && !strchr(buffer_text(&name), '.')))
        return;
    for (size_t i = 0; i < COUNT_OF(known_types); i++) {
        if (strcmp(buffer_text(&name), known_types[i].name) != 0)
            continue;
        type->kind = known_types[i].kind;
        if (!is_scanned(type->kind))
            type->first_scanned = (shape.basic_size + WORD - 1) / WORD * WORD;
    }
}

static void describe(struct python_walk *walk, u64 address, struct python_type *type)
{
    struct type_shape shape = cpython_read_shape(&walk->heap, address);
    SCOPED struct buffer name = {0};

    if (!(shape.flags & TYPE_IS_READY) || shape.basic_size > MAX_BASIC_SIZE ||
        !read_type_name(walk, address, &name))
        return;
    *type = (struct python_type){
        .kind = KIND_SCANNED,
        .shape = shape,
        .is_tuple = shape.flags & TYPE_IS_TUPLE,
        .item_size = python_field(walk, address, TYPE_ITEM_SIZE) % MAX_BASIC_SIZE,
        .size_before =
            ((shape.flags & TYPE_IS_COLLECTED) && !walk->layout.is_free_threaded ? 2 * WORD : 0) +
            (walk->layout.minor >= 11 && (shape.flags & TYPE_HAS_WORDS_BEFORE) ? 2 * WORD : 0),
        .first_scanned = walk->layout.object_size,
        .weak_list = (s64)python_field(walk, address, TYPE_WEAK_LIST)};
    for (u64 base = address, i = 0; base && i < MAX_BASES;
         base = python_field(walk, base, TYPE_BASE), i++)
        take_base(walk, base, type);
    type->name =
        graph_name(walk->graph, NAME_TYPE | (shape.flags & TYPE_IS_ON_HEAP ? 0 : NAME_IS_GENERIC),
                   buffer_text(&name));
    array_push(&walk->unrooted_types, address);
}

static const struct python_type *find_type(struct python_walk *walk, u64 address)
{
    if (address == walk->last_type_address)
        return walk->last_type;

    struct python_type *type = table_get(&walk->types, &address, sizeof(address));

    if (!type && is_pointer(address) && is_type(walk, address)) {
        walk->graph->is_cut_short |= table_count(&walk->types) >= MAX_TYPES;
        type = table_put(&walk->types, &address, sizeof(address), NULL);
        describe(walk, address, type);
    }
    walk->last_type_address = address;
    return walk->last_type = type && type->kind != KIND_NONE ? type : NULL;
}

/* An object that has been freed keeps its type, and has 0 or a pointer in place of its count. */
static bool has_references(struct python_walk *walk, const u64 *header)
{
    const int shared_count_shift = 2;
    const u64 lowest_address = 0x400000;

    if (walk->layout.is_free_threaded)
        return header[1] >> 32 || header[2] >> shared_count_shift;
    /* A program that is not position-independent has objects at addresses that look like counts. */
    if (header[0] >= lowest_address && header[0] <= UINT32_MAX && is_pointer(header[0]) &&
        find_type(walk, python_word(walk, header[0] + walk->layout.walker.object_type)))
        return false;
    return (u32)header[0] && !(u16)(header[0] >> 32);
}

const struct python_type *python_type_of(struct python_walk *walk, u64 object)
{
    u64 header[4];

    return is_pointer(object) &&
                   memory_read(walk->heap.memory, object, header, walk->layout.object_size) &&
                   has_references(walk, header)
               ? find_type(walk, header[walk->layout.walker.object_type / WORD])
               : NULL;
}

bool python_read_identifier(struct python_walk *walk, u64 text, struct buffer *to)
{
    const struct python_type *type = python_type_of(walk, text);
    SCOPED struct buffer name = {0};
    bool is_name =
        type && type->kind == KIND_TEXT &&
        (memory_u32(walk->heap.memory, text + walk->layout.walker.text_state) & TEXT_IS_INTERNED) &&
        cpython_read_text(&walk->heap, text, &name) && graph_is_identifier(&name);

    if (is_name)
        buffer_add(to, name.data, name.size);
    return is_name;
}

u32 python_field_name(struct python_walk *walk, u64 text)
{
    const u32 *known = table_get(&walk->names, &text, sizeof(text));

    if (known)
        return *known;

    SCOPED struct buffer name = {0};

    buffer_add_byte(&name, '.');
    if (table_count(&walk->names) >= MAX_PATHS || !python_read_identifier(walk, text, &name))
        return NO_NAME;
    return *(u32 *)table_put(&walk->names, &text, sizeof(text), NULL) =
               graph_name(walk->graph, NAME_FIELD, buffer_text(&name));
}

/* A function holds data by its defaults and its closure, which are tuples, or by its attributes. */
static bool holds_data(struct python_walk *walk, u64 object, int depth)
{
    const struct python_type *type =
        depth && graph_is_marked(walk->graph, object) ? NULL : python_type_of(walk, object);

    if (!type || type->kind == KIND_LEAF || type->kind == KIND_INTEGER || type->kind == KIND_TEXT ||
        type->kind == KIND_TYPE || type->kind == KIND_CODE || type->kind == KIND_WEAK_REFERENCE)
        return false;

    bool is_tuple = type->is_tuple;
    u64 size = type->shape.basic_size + (is_tuple ? python_field(walk, object, 0) * WORD : 0);

    if ((!is_tuple && type->kind != KIND_CELL && type->kind != KIND_DEFINITION) ||
        size > MAX_WRAPPED_ITEMS * WORD)
        return true;
    for (u64 at = walk->layout.object_size;
         at < size && depth <= MAX_WRAPPING && graph_goes_on(walk->graph); at += WORD)
        if (holds_data(walk, python_word(walk, object + at), depth + 1))
            return true;
    return false;
}

bool python_is_only_code(struct python_walk *walk, u64 object)
{
    const struct python_type *type = python_type_of(walk, object);

    return type && type->kind == KIND_DEFINITION && !holds_data(walk, object, 0);
}
