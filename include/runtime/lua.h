/* Where Lua keeps things. The numbers are in user/runtime/lua/layout.c. */
#pragma once

#include "record.h"

/* The same in every version. */
#define LUA_OBJECT_TYPE 8
#define LUA_VALUE_TAG 8
#define LUA_CALL_PREVIOUS 16 /* from 5.3; 5.1 has an array */
#define LUA_TEXT_HASH 12
#define LUA_TEXT_DATA 24
#define LUA_TEXT_COPY_SIZE 72 /* with any name that is short enough to be interned */
#define LUA_MAX_SOURCE 512

enum lua_type {
    LUA_TYPE_STRING = 4,
    LUA_TYPE_TABLE = 5,
    LUA_TYPE_FUNCTION = 6,
    LUA_TYPE_THREAD = 8,
    LUA_TYPE_MASK = 15,
};

/* What a record's address can be, other than a function's prototype. */
#define LUA_LABEL_TAIL_CALL 1
#define LUA_LABEL_C_FUNCTION 2
#define LUA_LABEL_STATE (1ULL << 63)
#define LUA_LABEL_SEED_SHIFT 47

enum lua_fact {
    LUA_FACT_VALUE, /* the closure, or a light C function */
    LUA_FACT_GLOBALS,
};

/* The details of a call. Closures of one prototype may have different names; a tag tells them
 * apart. */
#define LUA_CALL_FINALIZER 1
#define LUA_CALL_HOOK 2
#define LUA_CALL_TAG(value) ((u32)hash_mix(0, value) & 0xffc)

enum lua_hook {
    LUA_HOOK_OPEN,
    LUA_HOOK_CLOSE,
};

/* Those with strings come first. */
enum lua_array_kind {
    LUA_CONSTANTS,
    LUA_LOCALS,
    LUA_UPVALUES,
    LUA_CODE,
    LUA_LINES,
    LUA_ABSOLUTE_LINES,
    LUA_ARRAY_COUNT,
};

/* Where a prototype has an array's address and its length. */
struct lua_array {
    u8 address;
    u8 count;
    u16 stride; /* 0 if the version has no such array */
};

/* What hooks need too. */
struct lua_state_layout {
    u8 minor;
    u8 status;
    u8 globals;
    u8 call;
    u8 error_jump;
    u8 position;    /* 5.1: of the innermost call */
    u8 first_call;  /* 5.1 */
    u8 total_bytes; /* this and the rest are in the globals. From 5.3 a debt follows */
    u16 seed;
    u16 main_thread; /* from 5.5 the thread itself, not a pointer */
};

struct lua_layout {
    struct lua_state_layout state;
    struct lua_array arrays[8];
    u8 call_function;
    u8 call_position;
    u8 call_flags; /* in 5.1, a count of tail calls */
    u8 closure_body;
    u8 proto_type;
    u8 proto_size;
    u8 proto_source;
    u8 proto_first_line;
    u32 flag_entry;
    u32 flag_tail;
    u32 flag_finalizer;
    u32 flag_hook;
};

struct lua_config {
    struct lua_layout layout;
    u32 evaluator; /* its place in the file */
    u32 evaluator_size;
};

/* As collectgarbage("count"). */
SHARED_INLINE u64 lua_heap_bytes(const struct lua_state_layout *layout, u64 total, u64 debt)
{
    return layout->minor == 1 ? total : layout->minor < 5 ? total + debt : total - debt;
}

/* The seed tells most states from an earlier one at the same address. */
SHARED_INLINE u64 lua_state_label(u64 main_thread, u32 seed)
{
    return LUA_LABEL_STATE | (u64)seed << LUA_LABEL_SEED_SHIFT | main_thread;
}

/* These take the second and third word of a string. */
SHARED_INLINE bool lua_text_is_long(const struct lua_state_layout *layout, u64 header)
{
    return layout->minor == 1 || (u8)header != LUA_TYPE_STRING;
}

SHARED_INLINE u64 lua_text_length(const struct lua_state_layout *layout, u64 header, u64 length)
{
    return lua_text_is_long(layout, header) ? length : (u8)(header >> 24);
}
