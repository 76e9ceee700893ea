/* JavaScript's objects as a graph. It follows what a program can hold, and leaves out code and
 * what V8 keeps about that. */
#pragma once

#include "arch.h"
#include "runtime/graph/graph.h"
#include "runtime/v8/scripts.h"

#define V8_OBJECT_PROPERTIES 8
#define V8_CELL_NAME 8
#define V8_CELL_VALUE 24

/* What all objects of one map share. */
struct v8_shape {
    u32 type;
    u32 size; /* 0 if each has its own */
    u32 name;
    u32 first_field;   /* the word where its own fields start */
    ARRAY(u32) fields; /* their names */
};

/* The scope at the top of a script or a module. */
struct v8_top_scope {
    u64 context;
    u64 shared; /* one of its functions */
};

struct v8_walk {
    struct graph *graph;
    struct v8 v8;
    const struct v8_constants *constants;
    struct table shapes; /* by map */
    struct table scopes; /* the names of the variables, by ScopeInfo */

    /* A first, short walk finds these. A property is named only if it is a constant of the code. */
    bool only_seeks_code;
    struct table code_texts;
    struct table scripts;
    struct table top_scopes;
    struct table realms;
    struct table globals;

    u32 code_path;
};

void v8_walk_init(struct v8_walk *walk, struct v8 v8, struct graph *graph);
void v8_walk_forget_names(struct v8_walk *walk);
void v8_walk_free(struct v8_walk *walk);

static inline bool v8_is_context(const struct v8_walk *walk, u32 type)
{
    return type >= walk->constants->first_context_type &&
           type <= walk->constants->last_context_type;
}

/* Of words. Hash tables are such arrays too. */
static inline bool v8_is_array(const struct v8_walk *walk, u32 type)
{
    return type >= walk->constants->array_type && type < walk->constants->bytes_type;
}

/* Classes and the builtin constructors have types of their own, after that of plain functions. */
static inline bool v8_is_function(const struct v8_walk *walk, u64 object)
{
    const struct v8_constants *constants = walk->constants;
    const u32 most_types = 32;

    return v8_type(walk->v8, object) - constants->function_type < most_types &&
           v8_type(walk->v8, v8_field(walk->v8, object, constants->function_shared)) ==
               constants->shared_type;
}

/* NO_NAME unless the key is an identifier that is a constant of the code. */
u32 v8_constant_name(struct v8_walk *walk, enum name_kind kind, const char *prefix, u64 key);

static inline void v8_reach(struct v8_walk *walk, u64 word, u32 path, u32 name)
{
    if (v8_is_object(word) && word < POINTER_LIMIT)
        graph_reach(walk->graph, (struct reference){word - 1, 0, path}, name);
}

/* Null if the word is no object. */
const struct v8_shape *v8_shape_of(struct v8_walk *walk, u64 object);

/* Notes the constants of a function's script, and the scope at its top. */
void v8_note_code(struct v8_walk *walk, u64 function);

/* Reaches the variables of a closure's scope. With a `module` they are roots, and else fields. */
void v8_reach_variables(struct v8_walk *walk, u64 context, u32 path, const char *module);

bool node_walk_objects(const struct runtime_instance *instance, struct graph *graph);
