#include "event/slices.h"
#include "track/maps.h"

volatile struct slice_control slice_controls[SLICE_KIND_COUNT];

/* Half of the ring is kept for stacks, which no total can do without. */
GLOBAL int slice_send(struct slice_record *record)
{
    NOT_NULL(record);

    record->type = RECORD_SLICE;
    if (2 * bpf_ringbuf_query(&ring, BPF_RB_AVAIL_DATA) >
            bpf_ringbuf_query(&ring, BPF_RB_RING_SIZE) ||
        !send_record(record, sizeof(*record), false))
        __sync_fetch_and_add(&slice_controls[record->kind % SLICE_KIND_COUNT].without_room, 1);
    return 0;
}
