/* What the parts of the Lua runtime share. */
#pragma once

#include "runtime/lua.h"
#include "runtime/runtime.h"

struct lua {
    struct interpreter interpreter;
    struct lua_config config;
};

/* A function's `lines` are these, each after its size. The call sites in its code name its callees.
 */
enum lua_part {
    LUA_PART_VERSION,
    LUA_PART_MODULE_NAME, /* a closure's tag, then its name in a loaded module; empty if none */
    LUA_PART_LINES,
    LUA_PART_CODE,
    LUA_PART_CONSTANTS, /* C strings; empty for what is no name */
    LUA_PART_LOCALS,    /* for each, its first position, its end, and a C string */
    LUA_PART_UPVALUES,  /* C strings */
};

static inline const struct lua_layout *lua_layout_of(const struct runtime_instance *instance)
{
    return &((const struct lua *)instance->interpreter)->config.layout;
}

/* False if the version is not known. A patch level of -1 is the newest. */
bool lua_layout_for(struct lua_layout *layout, int minor, int patch);

struct reader lua_part(struct reader lines, enum lua_part part);

/* Appends a string's first `limit` bytes. */
bool lua_read_text(const struct lua_layout *layout, const struct memory *memory, u64 text,
                   size_t limit, struct buffer *to);

bool lua_read_function(const struct runtime_instance *instance, const struct memory *memory,
                       u64 address, struct script_function *function);

/* Appends "module.name", or a global's name, if a loaded module holds the function. */
void lua_find_in_modules(const struct lua_layout *layout, const struct memory *memory, u64 globals,
                         u64 function, struct buffer *name);

/* As collectgarbage("count"). 0 unless this is the main thread of an open state. */
u64 lua_state_size(const struct lua_state_layout *layout, const struct memory *memory, u64 state);

bool lua_walk_objects(const struct runtime_instance *instance, struct graph *graph);

/* What the instruction at `position` calls its callee, or null. */
const char *lua_callee_name(struct reader caller, u32 position);
