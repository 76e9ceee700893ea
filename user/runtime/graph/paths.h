/* The paths of references by which objects were reached, as a tree: a context, a variable, and then
 * types, with fields between them. It outlasts a walk, so that two walks can be compared. */
#pragma once

#include "base/table.h"

#define MAX_PATHS (1 << 18)
#define MAX_PATH_DEPTH 64 /* with the context */

#define NO_NAME 0
#define NO_PATH 0

enum name_kind {
    NAME_CONTEXT,
    NAME_VARIABLE,
    NAME_TYPE,
    NAME_FIELD,
    /* Added to a type or a field of the language's own containers, which say nothing of what they
     * are used for. */
    NAME_IS_GENERIC = 4,
};

struct object_sums {
    u64 objects;
    u64 bytes;
};

struct path {
    const char *text; /* of its last name; it lasts as long as the paths do */
    u32 name;
    u32 parent; /* NO_PATH for a context. It comes before its children */
    u16 kind;
    u16 depth;
    struct object_sums sums; /* of the objects at its end, in this walk */
};

struct path_list {
    ARRAY(struct path) all;
};

struct recent_step {
    u64 key;
    u32 path;
};

struct paths {
    struct path_list list;
    struct table names;
    struct table steps;
    u64 pathless_objects; /* in this walk, for lack of room */
    u32 other_paths;
    struct recent_step recent[1024];
};

struct paths *paths_new(void);
void paths_free(struct paths *paths);
void paths_clear_sums(struct paths *paths);

u32 paths_name(struct paths *paths, enum name_kind kind, const char *text);

/* The path that has one more name. Where that would repeat a part of it, as along a linked list,
 * it is the earlier path that ends with that name. */
u32 paths_step(struct paths *paths, u32 parent, u32 name);

void paths_add(struct paths *paths, u32 path, struct object_sums sums);
