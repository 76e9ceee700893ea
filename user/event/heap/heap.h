/* The event heap: what allocators handed out, and what of it is still in use.
 *
 * While the probes are in all the time, BPF tallies their blocks by stack. When they cost too much
 * for that, they go in windows, and both figures become estimates. */
#pragma once

#include "event/heap/allocations.h"
#include "event/heap/survivors.h"

struct heap {
    struct event event;
    u64 ended_processes; /* whose blocks are still in the kernel's map */
    u64 windows_since;   /* 0 while there are none */
    struct allocations allocations;
    struct survivors survivors;
};

/* Adds all the figures of the period to `sums`, which has a column for each sample type. */
void heap_add_up(struct heap *heap, u32 omitted_group, struct table *sums);

bool heap_knows_use(const struct heap *heap);

void heap_add_notes(void *self, struct shared_notes *shared);
void heap_print_tables(const void *self);
void heap_print_totals(const void *self);
