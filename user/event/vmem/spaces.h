/* Keeps a model of each address space in step with the kernel: puts the calls in order, checks the
 * outcome against the kernel's counters, and reads /proc again where they differ. */
#pragma once

#include "event/vmem/vmem.h"

struct waiting_call {
    u64 sequence;
    struct mapping_record *record;
};

/* /proc cannot be read at one instant. A snapshot has all calls up to `first`, and may have some of
 * those up to `last`; applying those again does no harm, unless they move something. */
struct snapshot {
    struct areas areas;
    u64 first;
    u64 last;
};

struct space {
    struct process *process;
    struct regions regions;
    u64 made_at;
    u64 applied;      /* the sequence of the last call */
    u64 checked_from; /* and of the first whose counters must match */
    u64 data_offset;  /* a seed cannot tell all that the kernel counts as stack */
    u64 lost;
    u64 next_snapshot_at;

    u64 named_at; /* a hash of the last call and the runtimes, when these last named their parts */
    u64 next_naming;  /* when to ask the runtimes again although nothing has changed */
    u64 suspected_at; /* a sequence plus one, at which the size was wrong */
    ARRAY(struct waiting_call) waiting; /* in order */
    struct snapshot snapshot;           /* one that waits for its calls to be read */
    ARRAY(u64) resident;                /* by category */
    u64 resident_time;
    u64 peaks[GAUGE_COUNT];
    bool is_live;
    bool is_seeded;
    bool has_data_offset;
    bool is_out_of_step;
};

static inline void space_note_peaks(struct space *space)
{
    space->peaks[SERIES_RESERVED] = MAX(space->peaks[SERIES_RESERVED], space->regions.total_bytes);
    space->peaks[SERIES_COMMITTED] =
        MAX(space->peaks[SERIES_COMMITTED], space->regions.committed_bytes);
}

/* These three are subscriber_ops, and the fourth is for the footprint. */
void spaces_on_attach(void *vmem, struct process *process);
void spaces_on_process(void *vmem, struct process *process, const struct process_record *record);
void spaces_on_record(void *vmem, enum record_type type, const void *record, size_t size);
void spaces_check_size(void *vmem, const struct process *process, u64 reserved);

/* For each time that the ring buffer has been read. A snapshot that one call takes, the next
 * adopts. */
void spaces_keep_in_step(struct vmem *vmem, bool is_last_chance);

void spaces_release(struct space *space);
