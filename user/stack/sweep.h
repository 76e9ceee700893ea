/* In a recording in periods, a sweep frees what no later period can need.
 *
 * It is a mark and sweep. Traces are kept by keys, by threads and by subscribers; they keep their
 * stacks, labels and threads; stacks keep their frames and functions; and threads their processes.
 *
 * A key is kept while BPF may still use it without sending what it stands for. So each sweep makes
 * BPF forget what it has sent, and looks for keys in the maps that hold some. */
#pragma once

#include "stack/engine.h"

/* What a subscriber's mark_in_use() gets. To keep a process, it sets `idle_sweeps` there to 0. */
struct sweep {
    struct engine *engine;
    bool *kept_traces;
    bool keeps_all_threads; /* and all processes, this time */
};

/* `trace` may be TABLE_NONE. */
void sweep_keep_trace(struct sweep *sweep, u32 trace);

/* A kernel_word_fn. Keeps the trace or function that has this key, if any has. */
void sweep_keep_key(void *sweep, u64 key);

/* Before anything is recorded. */
void sweep_prepare(struct engine *engine);

/* After a period's profiles have been made, with no drain in between. Returns true if it has swept,
 * so that ids of traces and frames may now mean others. */
bool sweep_if_due(struct engine *engine);
