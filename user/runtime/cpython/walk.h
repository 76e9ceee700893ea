/* CPython's objects as a graph. Few layouts are needed, because most objects are only scanned: a
 * word is a reference if it leads to a count of references and a type. */
#pragma once

#include "runtime/cpython/cpython.h"
#include "runtime/cpython/objects.h"
#include "runtime/graph/graph.h"

#define ALLOCATION_UNIT 16
#define MAX_ITEMS (1ULL << 32)
#define LENGTH 0 /* the first word after the header, in an object that has items */
#define TYPE_IS_ON_HEAP (1 << 9)

/* The built-in type that a type derives from, where that needs more than a scan. */
enum python_kind {
    KIND_NONE, /* what was taken for a type is none */
    KIND_SCANNED,
    KIND_LEAF,
    KIND_INTEGER,
    KIND_TEXT,
    KIND_DICT,
    KIND_LIST,
    KIND_SET,
    KIND_DEQUE,
    KIND_TYPE,
    KIND_MODULE,
    KIND_CODE,
    KIND_DEFINITION, /* a function, or what wraps one in a class */
    KIND_CELL,
    KIND_FRAME,
    KIND_GENERATOR,
    KIND_WEAK_REFERENCE,
    KIND_BYTE_ARRAY,
    KIND_ARRAY,
    KIND_NUMPY,
    KIND_CTYPES,
};

#define MAX_NAMED_WORDS 64

struct python_type {
    enum python_kind kind;
    u32 name;
    struct type_shape shape;
    bool is_tuple;
    u64 item_size;
    u64 size_before;   /* of the headers that lie before an instance */
    u64 first_scanned; /* these three are offsets */
    u64 items;
    s64 weak_list;
    u32 fields[MAX_NAMED_WORDS]; /* the name of each word, or NO_NAME */
};

/* What a reference's hint says of a dictionary. */
enum python_hint {
    HINT_NONE,
    HINT_ATTRIBUTES,
    HINT_CLASS_ATTRIBUTES,
};

struct python_walk {
    struct graph *graph;
    struct cpython_layout layout;
    struct cpython_config config;
    struct cpython_heap heap;
    u64 type_of_types;
    struct table types; /* struct python_type, by address */
    struct table names; /* of fields, by the address of their text */
    u64 last_type_address;
    const struct python_type *last_type;
    ARRAY(u64) unrooted_types; /* no instance holds its type by a word that is scanned */
    ARRAY(u64) module_dicts;
    u64 mapped_bytes; /* no object is larger */
    u32 code_path;
};

void python_walk_init(struct python_walk *walk, const struct runtime_instance *instance,
                      struct graph *graph);
void python_walk_free(struct python_walk *walk);

static inline u64 python_word(const struct python_walk *walk, u64 address)
{
    return memory_word(walk->heap.memory, address);
}

/* A word of an object or a type, counted from the end of the header that all objects have. */
static inline u64 python_field(const struct python_walk *walk, u64 object, u64 index)
{
    return python_word(walk, object + walk->layout.object_size + index * WORD);
}

static inline u64 python_allocated(u64 size)
{
    return (size + ALLOCATION_UNIT - 1) / ALLOCATION_UNIT * ALLOCATION_UNIT;
}

/* Null unless a live object is at the address. */
const struct python_type *python_type_of(struct python_walk *walk, u64 object);

/* Appends a string that the program uses as a name. False for any other, which may be its data. */
bool python_read_identifier(struct python_walk *walk, u64 text, struct buffer *to);

/* The same as the name of a field, or NO_NAME. */
u32 python_field_name(struct python_walk *walk, u64 text);

/* Whether an object is a function, a class's method or the like that holds none of the data. */
bool python_is_only_code(struct python_walk *walk, u64 object);

/* The first is for a reference, and the second for a word that may be anything. */
void python_reach(struct python_walk *walk, u64 address, u32 path, u32 name);
void python_reach_if_mapped(struct python_walk *walk, u64 word, u32 path, u32 name);

/* For an array of groups of `stride` words. The second reaches the first word of each. */
typedef void python_words_fn(struct python_walk *walk, const u64 *words, u64 index, void *context);

void python_each_group(struct python_walk *walk, u64 start, u64 count, size_t stride,
                       python_words_fn *take, void *context);
void python_reach_items(struct python_walk *walk, u64 start, u64 count, size_t stride, u32 path);

typedef void python_entry_fn(struct python_walk *walk, u64 key, u64 value, void *context);

void python_each_entry(struct python_walk *walk, u64 dict, python_entry_fn *take, void *context);

/* Reaches the locals of a frame, as fields or else as variables of its function. */
void python_reach_locals(struct python_walk *walk, u64 frame, u32 path, enum name_kind kind);

/* Reaches what the words in a stretch of memory may refer to. Some may be out of date, so any other
 * path comes first. */
void python_scan(struct python_walk *walk, u64 start, u64 size, u32 path);

/* These reach what an object holds, and return the bytes that this part of it takes. */
u64 python_visit_dict(struct python_walk *walk, struct reference reference, u32 path);
u64 python_visit_attributes(struct python_walk *walk, u64 object, const struct python_type *type,
                            u32 path);
u64 python_visit_generator(struct python_walk *walk, u64 object, const struct python_type *type,
                           u32 path);
u64 python_visit_frame(struct python_walk *walk, u64 object, u32 path);

void python_visit(struct graph *graph, struct reference reference);
