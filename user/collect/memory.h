/* What the events heap, rss and vmem keep beside their stacks. */
#pragma once

#include "collect/vmem.h"

struct memory_watch {
    struct features features;
    struct threads *threads;
    struct stacks *stacks;
    struct vmem vmem;
    struct timeline timeline;
    ARRAY(const struct process *) live;
    u64 next_reading;
    u64 next_detailed_reading;
    u64 ended_since_sweep;
    bool saw_frees;
    u8 counted_slot;
};

void memory_watch_init(struct memory_watch *watch, const struct features *features,
                       struct threads *threads, struct stacks *stacks);
void memory_watch_free(struct memory_watch *watch);

void memory_watch_add(struct memory_watch *watch, struct process *process);
void memory_watch_on_event(struct memory_watch *watch, const struct process_record *record);

/* For each time that the ring buffer has been read. Returns how soon it should be again. */
u64 memory_watch_poll(struct memory_watch *watch);

/* For when recording has stopped. */
void memory_watch_finish(struct memory_watch *watch);

/* Gives the stacks their values so far, with one counter's as TALLY_COUNTED. Unless `saw_frees`, no
 * block counts as in use. */
void memory_watch_give_values(struct memory_watch *watch, bool saw_frees, u8 counted_slot);
