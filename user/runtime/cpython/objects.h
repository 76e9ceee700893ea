/* Reads CPython's strings, dictionaries and attributes from a process that keeps running. Every
 * size is bounded, and what changed or was freed meanwhile gives a failure. */
#pragma once

#include "base/buffer.h"
#include "runtime/cpython/layout.h"
#include "target/memory.h"

#define WORD sizeof(u64)
#define CPYTHON_MAX_TEXT_LENGTH 1000

/* From 3.11, this word after a frame object's header points at the frame itself. */
#define FRAME_CONTENTS 1

struct cpython_heap {
    const struct cpython_layout *layout;
    const struct memory *memory;
};

/* Appends it as UTF-8. One that is too long is cut, and ends with an ellipsis. */
bool cpython_read_text(const struct cpython_heap *heap, u64 text, struct buffer *out);

/* A PyDictKeysObject: a hash table of indexes, then the entries: [hash,] key, value. */
struct dict_keys {
    u64 slots;
    u64 slot_count;
    u64 slot_size;
    u64 entries;
    size_t entry_count;
    size_t stride; /* in words */
    bool is_shared;
};

struct dict_keys cpython_read_keys(const struct cpython_heap *heap, u64 address);

/* Where the values are, if the dictionary shares its keys with others. Else 0. */
u64 cpython_dict_values(const struct cpython_heap *heap, u64 dict);

/* What a type says of where its instances keep their attributes. */
struct type_shape {
    u64 flags;
    u64 basic_size;
    s64 dict_offset;
    u64 keys; /* that they share */
    bool has_managed_dict;
};

struct type_shape cpython_read_shape(const struct cpython_heap *heap, u64 type);

/* At most one is set. The second is an array, in the order of the type's keys. */
struct attributes {
    u64 dict;
    u64 values;
};

struct attributes cpython_find_attributes(const struct cpython_heap *heap, u64 object,
                                          const struct type_shape *shape);

/* These return the value's address, or 0. */
u64 cpython_dict_get_text(const struct cpython_heap *heap, u64 dict, const char *key);
u64 cpython_dict_get_integer(const struct cpython_heap *heap, u64 dict, u64 key);
u64 cpython_attribute(const struct cpython_heap *heap, u64 object, const char *name);

u64 cpython_dict_length(const struct cpython_heap *heap, u64 dict);

/* Where a generator has its frame, or before 3.11 a pointer to it. */
u64 cpython_generator_frame(const struct cpython_layout *layout);

/* Of a frame. The first is only from 3.11, and gives `locals` for the second. The top is past the
 * last value, and may be anything while the frame runs. */
u64 cpython_first_local(const struct cpython_layout *layout, u64 frame);
u64 cpython_stack_top(const struct cpython_heap *heap, u64 frame, u64 locals);
