/* Walks the objects of a process that keeps running. A runtime gives the roots, and says what each
 * object is and refers to. Each object counts once, under one of the shortest paths to it.
 *
 * The walk is breadth first. Each level is visited in the order of paths and addresses: the first
 * makes two walks agree on the path of a shared object, and the second reads each page about once.
 */
#pragma once

#include "base/buffer.h"
#include "runtime/graph/paths.h"
#include "runtime/graph/queue.h"
#include "target/memory.h"

#include <stdatomic.h>

/* The root of what the program's code and the runtime itself consist of. */
#define ROOT_OF_CODE "[code]"

/* The root of what no variable leads to: native code holds it, or it awaits the collector. */
#define ROOT_WITHOUT_VARIABLE "[no variable]"

struct graph_context {
    u64 id; /* as statistics know it */
    u32 path;
};

struct graph {
    /* The caller sets these. Those after `visit` are optional. */
    const struct memory *memory; /* with a cache */
    u64 deadline;
    void (*visit)(struct graph *graph, struct reference reference);
    void *reader;
    struct paths *paths;
    struct object_sums enough;
    const atomic_bool *is_cancelled;

    struct object_sums total;
    u64 strays;        /* references to what is no object */
    bool is_cut_short; /* by one of the limits. Nothing more is visited */
    bool has_gaps;     /* a part was out of reach, as it changed meanwhile */
    bool has_moved;    /* a collector moved objects meanwhile */
    ARRAY(struct graph_context) contexts;

    struct reference_queue pending, weakly_held;
    u64 level;
    u32 nesting;
    u32 turns;
    struct table marks;
    u64 last_block;
    u8 *last_marks;
};

void graph_free(struct graph *graph);

/* Forgets which objects were reached, and all the results. */
void graph_restart(struct graph *graph);

/* These are NO_NAME and NO_PATH in a walk that keeps no paths. A context's name may be empty. */
u32 graph_name(struct graph *graph, enum name_kind kind, const char *text);
u32 graph_step(struct graph *graph, u32 path, u32 name);
u32 graph_add_context(struct graph *graph, u64 id, const char *name);
u32 graph_add_root(struct graph *graph, u32 context, const char *name);

/* The first returns false if the object was marked before. */
bool graph_mark(struct graph *graph, u64 address);
bool graph_is_marked(struct graph *graph, u64 address);

/* Has the object visited, unless it is null or marked. `name` is of a variable or a field, or
 * NO_NAME. This may visit other objects at once. */
void graph_reach(struct graph *graph, struct reference reference, u32 name);

/* As that, if no other kind of reference leads to it. */
void graph_reach_weakly(struct graph *graph, struct reference reference, u32 name);

void graph_count(struct graph *graph, u32 path, struct object_sums sums);

/* Visits all that has been reached. The second goes on along the weak references. */
void graph_run(struct graph *graph);
void graph_finish(struct graph *graph);

/* For the loops of a runtime, which a changing or damaged heap can make endless. */
bool graph_goes_on(struct graph *graph);

/* Whether a text is made like the name of a variable. */
bool graph_is_identifier(struct buffer *text);
