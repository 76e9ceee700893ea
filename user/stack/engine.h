/* The stack engine. It reads the ring buffer, keeps the model current, makes a sample of each stack
 * and gives that to the subscribers. It knows no event. */
#pragma once

#include "model/model.h"
#include "stack/jit_names.h"
#include "stack/stacks.h"
#include "stack/traces.h"

/* Ticks equal samples plus lost. */
struct totals {
    u64 ticks;
    u64 samples;
    u64 lost;
    u64 unwalked; /* samples that share the stack of another tick */
    u64 deep_kernel_stacks;
    u64 by_status[WALK_STATUS_COUNT];
    struct counters kernel;
    u64 counts[THREAD_COUNT_COUNT];
    u64 incomplete_keyed_stacks;
    u64 timed_out_keyed_stacks;
    u64 lost_keyed_stacks;
};

/* See waiting.h. */
struct waiting_sample {
    struct thread *thread;
    u64 file; /* the key of the one that BPF stopped at */
    struct sample_record *record;
    size_t size;
};

struct engine {
    struct model *model;
    struct stacks stacks;
    struct traces traces;
    struct jit_names jit_names;
    struct totals totals;
    ARRAY(struct waiting_sample) waiting;
    size_t waiting_bytes;
    u32 kernel_depth; /* at which the kernel's stacks are cut */
    bool is_behind;   /* the last drain ran out of time */
    u64 sweep_time;
    u64 release_time; /* of the last look for files to let go */
};

void engine_init(struct engine *engine, struct model *model, enum frame_choice choice);
void engine_free(struct engine *engine);

/* A kernel_record_fn, for records from the ring buffer or from a walk in user space. */
void engine_take_record(void *engine, const void *record, size_t size);

/* Takes the records that wait in the ring buffer, and polls the subscribers. Returns how soon it
 * should be called again. */
u64 engine_drain(struct engine *engine);

/* For the end of a period that is not the last. Brings names and the totals up to date. */
void engine_update(struct engine *engine);

/* For when recording has stopped. Takes the last records, and completes the totals. */
void engine_finish(struct engine *engine);

/* The trace that was sent under a key, or TABLE_NONE. */
u32 engine_find_trace(struct engine *engine, u64 key);

/* As that, but if none was sent it is the thread's [unknown stack], and counts as lost. */
u32 engine_keyed_trace(struct engine *engine, u64 key, const struct thread *thread);

u32 engine_marker_trace(struct engine *engine, const struct thread *thread, enum marker marker);

/* The trace that has frames with these names on top of its stack, which may be TABLE_NONE. The
 * innermost comes first. They are markers, or else count as script functions. */
u32 engine_add_names(struct engine *engine, struct trace trace, const char *const *names,
                     size_t count, bool are_markers);

/* The labels for a context and a phase, whose names have these keys. */
u32 engine_labels(struct engine *engine, u64 context_key, u64 phase_key);
