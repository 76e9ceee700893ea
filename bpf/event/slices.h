/* Sends waits and calls for the time axis. */
#pragma once

#include "slice_record.h"
#include "track/maps.h"

extern volatile struct slice_control slice_controls[SLICE_KIND_COUNT];

/* Half of the ring is kept for stacks, which no total can do without. It is inlined, as
 * the end of a probed call lies as deep as calls may nest. */
SHARED_INLINE int slice_send(struct slice_record *record, enum slice_kind kind)
{
    record->type = RECORD_SLICE;
    record->kind = kind;
    if (2 * bpf_ringbuf_query(&ring, BPF_RB_AVAIL_DATA) >
            bpf_ringbuf_query(&ring, BPF_RB_RING_SIZE) ||
        !send_record(record, sizeof(*record), false))
        __sync_fetch_and_add(&slice_controls[kind].without_room, 1);
    return 0;
}
