#include "event/time_axis.h"

#include "kernel/wall.h"

void time_axis_add_tick(struct event *event, const struct sample *sample)
{
    if (event->keeps_moments)
        moments_add(&event->moments,
                    (struct moment){sample->time, sample->ticks * events_tick_ns(event->shared),
                                    .what = sample->trace, .thread = sample->thread->id});
}

void time_axis_add_slice(struct event *event, const struct slice_record *slice)
{
    if (!event->keeps_moments)
        return;

    struct model *model = event_model(event);

    moments_add(&event->moments,
                (struct moment){slice->end - slice->ns, slice->ns, slice->key, TABLE_NONE,
                                threads_get(&model->threads, &slice->thread, NULL)->id,
                                slice->state});
    kernel_slice_control(model->kernel, slice->kind)->shortest_ns = event->moments.step_ns;
}

void time_axis_take_record(struct event *event, enum slice_kind kind, enum record_type type,
                           const void *record)
{
    if (type == RECORD_SLICE && ((const struct slice_record *)record)->kind == kind)
        time_axis_add_slice(event, record);
}

void time_axis_add_notes(struct event *event)
{
    if (event->moments.step_ns && !event->moments.are_calls)
        notes_add(&event->notes,
                  "to bound its memory, the time axis has one stack for each thread and %s",
                  units_duration(event->moments.step_ns).text);
}

void time_axis_note_losses(struct event *event, enum slice_kind kind)
{
    volatile struct slice_control *control = kernel_slice_control(event_model(event)->kernel, kind);
    u64 too_short =
        event->moments.left_out + notes_new_part(&event->notes, control->too_short, "too short");

    if (too_short)
        notes_add(&event->notes, "to bound its memory, the time axis lacks %s calls of under %s",
                  units_count(too_short).text, units_duration(event->moments.step_ns).text);
    notes_count(&event->notes, control->without_room, kind == SLICE_CALL ? "call" : "wait",
                "missing from the time axis, as they came faster than they could be read");
    control->shortest_ns = event->shared->settings->has_periods ? 0 : control->shortest_ns;
}
