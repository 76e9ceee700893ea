/* How an event keeps its moments. Each function does nothing unless an output shows them. */
#pragma once

#include "event/event.h"
#include "slice_record.h"

/* For ticks, which get their `state` when they are read. */
void time_axis_add_tick(struct event *event, const struct sample *sample);

/* The second is an `on_record`, for the event whose kind of slice it is. */
void time_axis_add_slice(struct event *event, const struct slice_record *slice);
void time_axis_take_record(struct event *event, enum slice_kind kind, enum record_type type,
                           const void *record);

/* Says what the time axis lacks. */
void time_axis_add_notes(struct event *event);
void time_axis_note_losses(struct event *event, enum slice_kind kind);
