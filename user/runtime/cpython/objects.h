/* Reads CPython's strings, dictionaries and attributes from a process that keeps running. Every
 * size is bounded, and what changed or was freed meanwhile gives a failure. */
#pragma once

#include "base/buffer.h"
#include "runtime/cpython/layout.h"
#include "target/memory.h"

#define CPYTHON_MAX_TEXT_LENGTH 1000

struct cpython_heap {
    const struct cpython_layout *layout;
    const struct memory *memory;
};

/* Appends it as UTF-8. One that is too long is cut, and ends with an ellipsis. */
bool cpython_read_text(const struct cpython_heap *heap, u64 text, struct buffer *out);

/* These return the value's address, or 0. */
u64 cpython_dict_get_text(const struct cpython_heap *heap, u64 dict, const char *key);
u64 cpython_dict_get_integer(const struct cpython_heap *heap, u64 dict, u64 key);
u64 cpython_attribute(const struct cpython_heap *heap, u64 object, const char *name);

u64 cpython_dict_length(const struct cpython_heap *heap, u64 dict);
