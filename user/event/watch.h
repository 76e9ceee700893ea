/* What the events heap, rss and vmem keep beside their stacks. */
#pragma once

#include "event/tally_book.h"
#include "event/vmem/vmem.h"

struct memory_watch {
    struct features features;
    struct threads *threads;
    struct stacks *stacks;
    struct vmem vmem;
    struct timeline timeline;
    ARRAY(struct process *) live;
    u64 next_reading;
    u64 next_detailed_reading;
    u64 ended_since_sweep;
    bool saw_frees;
    u8 counted_slot;
    bool has_periods;
    struct tally_book book;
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

/* Gives the stacks their values in this period so far, with one counter's as TALLY_COUNTED. Unless
 * `saw_frees`, no block counts as in use. */
void memory_watch_give_values(struct memory_watch *watch, bool saw_frees, u8 counted_slot);

/* As part of that, for an amount that the kernel has not tallied yet, or has under `key`. */
void memory_watch_add_tally(struct memory_watch *watch, u64 key, const struct tally *tally);

/* Starts the timeline and the peaks anew. */
void memory_watch_restart_peaks(struct memory_watch *watch, u64 time);

/* For a sweep. */
void memory_watch_sweep_tallies(struct memory_watch *watch);
void memory_watch_forget_gone(struct memory_watch *watch);
