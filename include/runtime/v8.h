/* What the two halves know of V8 in Node.js, whose pointers are not compressed.
 *
 * A word with its lowest bit set points one byte into an object. Any other is a small integer, in
 * the upper half. The offsets here count from the start of an object. */
#pragma once

#include "arch_runtimes.h"

#define V8_MAX_ISOLATES 1024
#define V8_MAP_TYPE 12
#define V8_ARRAY_LENGTH 8
#define V8_ARRAY_ITEMS 16
#define V8_SCRIPT_ID 64
#define V8_DEBUG_SCRIPT 24
#define V8_CODE_RANGE_START 40 /* and then its size */
#define V8_PATTERN_COPIED 128  /* bytes of a regular expression's source, with their header */

/* Below the frame pointer. The first holds a marker in a frame that is no function's. */
#define V8_SLOT_CONTEXT 8
#define V8_SLOT_FUNCTION 16
#define V8_SLOT_BYTECODE 32
#define V8_SLOT_POSITION 40

/* Node's platform has a list of its isolates. Each entry leads to an event loop. A worker's loop is
 * on its own stack, and the word before it points to its Worker. */
#define NODE_ENTRY_ISOLATE 8
#define NODE_ENTRY_DATA 24
#define NODE_WORKER_WORDS 32 /* one of which has its isolate */

/* From that word. A mutex lies between. The name is a std::string. */
#define NODE_WORKER_ID(config) (120 + (config)->mutex_excess)
#define NODE_WORKER_STACK(config) (NODE_WORKER_ID(config) + 8)
#define NODE_WORKER_NAME(config) (NODE_WORKER_ID(config) + 16)
#define NODE_WORKER_END 176

enum v8_state {
    V8_STATE_GC = 1,
    V8_STATE_LAST_COMPILING = 4, /* the states after GC, up to this one, parse or compile */
};

#define V8_HEAP_COMPACTS 2

/* The address of a function record: its kind, above a value. */
enum v8_label {
    V8_LABEL_INTERPRETED = 1,
    V8_LABEL_FUNCTION,    /* whose position is not known */
    V8_LABEL_INSTRUCTION, /* the address of one in compiled code */
    V8_LABEL_CALL,        /* a return address in compiled code */
    V8_LABEL_GUESS,       /* as that, unless the code turns out to be another function's */
    V8_LABEL_BUILTIN,     /* an offset in their code */
    V8_LABEL_WORKER,      /* the address of its word that has its isolate; 0 for the main thread */
    V8_LABEL_GC,
    V8_LABEL_COMPILATION,
};

#define V8_LABEL_SHIFT 56
#define V8_LABEL(kind, value) ((u64)(kind) << V8_LABEL_SHIFT | (value))

enum v8_fact {
    V8_FACT_ISOLATE,
    V8_FACT_SERIAL, /* of the isolate: its worker's id plus one */
    V8_FACT_EPOCH,
    V8_FACT_SHARED,   /* the SharedFunctionInfo of the frame's function, or 0 */
    V8_FACT_IDENTITY, /* its script's id, above its own number in that script */
    V8_FACT_PATTERN,  /* the source of a regular expression, or 0 */
};

/* The offsets in an isolate are found in the live process, as they differ between builds. */
struct v8_config {
    u64 isolates; /* the address of the list's head */
    u64 main_isolate;
    u64 builtins; /* in the file. An isolate may run a copy of them */
    u32 builtins_size;
    u32 isolate_builtins;
    u32 isolate_state;
    u32 isolate_heap_state;
    u32 isolate_compactions; /* and then the count of all collections */
    u32 isolate_code_range;
    u16 mutex_excess; /* by how much a mutex is larger than 40 bytes, as on arm64 with glibc */
    u16 data_loop;
    u16 function_shared;
    u16 shared_script;
    u16 shared_number;
    u16 bytecode_start;
    u16 code_header; /* its size, up to the first instruction */
    u16 regexp_source;
    u16 script_type;
    u16 bytecode_type;
    u16 code_header_type;
    u16 regexp_type;
    u16 debug_type;
};

SHARED_INLINE bool v8_is_object(u64 word)
{
    return word % 8 == 1;
}

/* Only a compacting collection moves or frees code and bytecode, so within one epoch an address
 * stands for one function. Such a collection is an epoch of its own. `counts` has the two words at
 * `isolate_compactions`. */
SHARED_INLINE u64 v8_epoch(u32 heap_state, u64 counts)
{
    return heap_state == V8_HEAP_COMPACTS ? 2 * (counts >> 32) + 1 : 2ULL * (u32)counts;
}

/* A worker's stack limit lies below its loop. No other field near it does. */
SHARED_INLINE bool node_is_stack_limit(u64 word, u64 loop)
{
    return loop - word - 1 < 1ULL << 32;
}
