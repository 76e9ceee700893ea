/* How an event keeps its moments. Each function does nothing unless an output shows them. */
#pragma once

#include "event/event.h"
#include "slice_record.h"

/* The moment lasts as long as the sample's ticks stand for. */
void time_axis_add_tick(struct event *event, const struct sample *sample);

/* For a wait or a call. The second adds a record from BPF, if that is a slice of this kind. */
void time_axis_add_slice(struct event *event, const struct slice_record *slice);
void time_axis_take_record(struct event *event, enum slice_kind kind, enum record_type type,
                           const void *record);

/* At a period's end, these note what the time axis lacks. The second is for slices, and also lets
 * BPF send the shortest ones again in the next period. */
void time_axis_add_notes(struct event *event);
void time_axis_note_losses(struct event *event, enum slice_kind kind);
