/* A trace is one row of a profile, without its values: a thread, a list of labels and a stack.
 * Each is stored once, so a sample or a mapping needs only its id. */
#pragma once

#include "base/table.h"

#define NO_LABELS TABLE_NONE

struct trace {
    u32 thread; /* for threads_by_id(); TABLE_NONE if it is not known */
    u32 labels;
    u32 stack;
};

struct keyed_trace {
    u32 id;
    u8 idle_sweeps;
};

struct traces {
    struct table all;
    struct table label_lists; /* each is keys and values in turn, all ending in a zero byte */
    struct table by_key;      /* of struct keyed_trace, for the stacks that events have taken */
};

struct label {
    const char *key;
    const char *value;
};

void traces_free(struct traces *traces);

static inline u32 traces_add(struct traces *traces, struct trace trace)
{
    return table_intern(&traces->all, &trace, sizeof(trace), NULL);
}

static inline struct trace traces_get(const struct traces *traces, u32 id)
{
    return *(const struct trace *)table_key(&traces->all, id, NULL);
}

/* Returns the list that has one more label. One with an empty value is left out. */
u32 traces_add_label(struct traces *traces, u32 labels, struct label label);

/* A server makes tasks without end, so past this many lists a new one's task is [other tasks]. */
#define MAX_LISTS_WITH_TASKS 32768

u32 traces_add_task(struct traces *traces, u32 labels, const char *name);

/* Returns the trace that is like `id`, and has one more label. */
u32 traces_with_label(struct traces *traces, u32 id, struct label label);

/* Moves `label`, which starts zeroed, through a list. False at its end. */
bool traces_next_label(const struct traces *traces, u32 labels, struct label *label);

/* The value of one of a trace's labels; empty if it has none. */
const char *traces_label(const struct traces *traces, u32 id, const char *key);
