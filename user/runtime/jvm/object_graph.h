/* Java's objects as a graph. Nothing holds them still: what is no object is passed over, and after
 * a collection each reference is read again. */
#pragma once

#include "runtime/graph/graph.h"
#include "runtime/jvm/jvm.h"

enum object_rule {
    OBJECT_FOLLOW,
    OBJECT_SKIP,
    OBJECT_COLLECT, /* it is not followed, but listed */
};

struct java_walk {
    struct graph *graph;
    struct java java;
    /* Optional. Gets the names of a class and of all that it extends or implements, until it is not
     * OBJECT_FOLLOW. */
    enum object_rule (*rule_for)(const char *class);
    u64 gives_up_until; /* a collection before this time cuts the walk short */
    u32 collections;
    u32 visits;
    ARRAY(u64) collected;
    struct table classes;
};

/* The caller has set the fields up to `gives_up_until`. It may call this again, for a graph that it
 * has restarted. */
void java_walk_begin(struct java_walk *walk);
void java_walk_end(struct java_walk *walk);

/* Waits until no collection runs, and takes the heap as it then is. */
void java_walk_await_collector(struct java_walk *walk);

/* `slot` is where the reference lies in the heap, or 0. */
void java_walk_reach(struct java_walk *walk, u64 object, u64 slot, u32 path, u32 name);

/* The size that the object's header gives, or 0 if it has none. */
u64 java_walk_size(struct java_walk *walk, u64 object);

bool hotspot_walk_objects(const struct runtime_instance *instance, struct graph *graph);
