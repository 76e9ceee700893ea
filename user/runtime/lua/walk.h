/* Lua's objects as a graph. */
#pragma once

#include "runtime/graph/graph.h"
#include "runtime/lua/lua.h"

/* Where each version has what only this walk reads. */
struct lua_heap_layout {
    u8 registry, string_slots; /* in the globals */
    u8 table_size, table_length, table_array, table_nodes, table_metatable;
    u8 node_size, node_key_tag;
    u8 closure_count, closure_upvalues;
    u8 upvalue_size, upvalue_value;
    u8 proto_children, proto_child_count;
    u8 thread_size, thread_stack, thread_stack_end;
};

struct lua_value {
    u64 word;
    u8 tag;
};

struct lua_walk {
    struct graph *graph;
    const struct memory *memory;
    struct lua_layout layout;
    struct lua_heap_layout heap;
    /* The strings that are constants of the code. A table's key is shown only if it is one. */
    struct table constants;
    struct table weaknesses; /* by metatable */
    bool only_seeks_code;
    u64 state_bytes; /* no object is larger */
    u32 code_path;
    u32 table_name, text_name, function_name, data_name, thread_name, prototype_name;
};

void lua_walk_init(struct lua_walk *walk, const struct lua_layout *layout, struct graph *graph);
void lua_walk_free(struct lua_walk *walk);

/* Walks all that one state holds, as a context. */
void lua_walk_state(struct lua_walk *walk, u64 state);

struct lua_value lua_value_at(const struct lua_walk *walk, u64 address);

/* The object that a value is, or 0. */
u64 lua_object_of(const struct lua_walk *walk, struct lua_value value);

/* Appends the string, if it is one that is made like a name. */
bool lua_read_identifier(const struct lua_walk *walk, u64 text, struct buffer *to);

/* A key in the array part has the tag 0. Returns the bytes that both parts take. */
typedef void lua_entry_fn(struct lua_walk *walk, struct lua_value key, struct lua_value value,
                          void *context);
u64 lua_each_entry(struct lua_walk *walk, u64 table, lua_entry_fn *take, void *context);

/* The object under a key that is a string, or 0. */
u64 lua_table_get(struct lua_walk *walk, u64 table, const char *key);

/* These return the object's size. The locals of a thread become fields, or else variables. */
u64 lua_visit_table(struct lua_walk *walk, u64 table, u32 path);
u64 lua_visit_thread(struct lua_walk *walk, u64 thread, u32 path, enum name_kind kind);
