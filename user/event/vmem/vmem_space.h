/* Shared by the files that implement vmem.h. */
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
    u64 suspected_at;                   /* a sequence plus one, at which the size was wrong */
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

/* Reads it once more, and adds it to the ledger. */
void vmem_total_resident(struct vmem *vmem, u64 end_time);
