/* Walks Java objects in a running JVM. Nothing holds them still: the caller checks afterwards that
 * no collection has run, and what is no object is passed over. */
#pragma once

#include "base/table.h"
#include "runtime/jvm/jvm.h"

#define MAX_WALKED_OBJECTS (8 << 20)

enum object_rule {
    OBJECT_FOLLOW,
    OBJECT_SKIP,
    OBJECT_COLLECT, /* it is not followed, but listed */
};

struct object_graph {
    struct java java;
    /* Gets the names of a class and of all that it extends or implements, until it is not
     * OBJECT_FOLLOW. */
    enum object_rule (*rule_for)(const char *class);
    u64 deadline;
    u64 enough_bytes;

    u64 bytes;
    u64 objects;
    u64 strays; /* references to what is no object */
    bool is_cut_short;
    ARRAY(u64) collected;

    struct table classes;
    struct table marks;
    ARRAY(u64) pending;
};

/* Adds what can be reached from `root`, which may be null, and has not been reached before. */
void object_graph_walk(struct object_graph *graph, u64 root);

void object_graph_free(struct object_graph *graph);
