/* Where Starlark's Java objects keep things. The offsets are looked up by name, in the JVM. */
#pragma once

#include "runtime/hotspot.h"

#define STARLARK_BUILTIN_KINDS 3
#define STARLARK_MAX_TEXT 1024

/* A string is packed in one word: the address of its bytes, above that their count, and a flag if
 * each character takes two. */
#define STARLARK_TEXT_SIZE_SHIFT 48
#define STARLARK_TEXT_IS_WIDE (1ULL << 63)

enum starlark_fact {
    STARLARK_FACT_NAME,
    STARLARK_FACT_FILE,
    STARLARK_FACT_LINE,
    STARLARK_FACT_CLASS, /* of a callable that is of no known kind */
};

struct starlark_config {
    struct java_objects objects;
    u64 thread_class; /* 0 until all that is needed is loaded */
    u64 function_class;
    struct {
        u64 class;
        u32 holder; /* the field that leads to the object with the name, or 0 */
        u32 name;
    } builtins[STARLARK_BUILTIN_KINDS];
    u32 thread_calls;
    u32 list_items, list_size;
    u32 frame_thread, frame_function, frame_location;
    u32 function_definition;
    u32 definition_name, definition_location;
    u32 location_file, location_line;
};
