/* The event vmem: who reserved and who committed each part of the address space. */
#pragma once

#include "event/event.h"
#include "event/vmem/regions.h"

struct vmem {
    struct event event;
    struct ledger ledger;
    struct table by_image; /* of struct space */
    ARRAY(struct space *) live;
    struct process *last_ended;
    u64 next_resident_reading;

    u64 resynchronisations;
    u64 ended_out_of_step; /* processes */
    u64 resident_age_ns;   /* of the oldest reading by category; UINT64_MAX if there is none */
};

extern const struct event_ops vmem_event;

/* False if its mappings are not known, or not any more. */
bool vmem_process_totals(const struct vmem *vmem, const struct process *process,
                         u64 bytes[MAX_CATEGORIES][GAUGE_COUNT], u64 peaks[GAUGE_COUNT]);
