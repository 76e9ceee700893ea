#include "run/recording.h"

#include "base/log.h"
#include "event/profiles.h"
#include "event/time_axis.h"
#include "run/notes.h"
#include "stack/sweep.h"

#define MAX_DRAINS 4

static void finish(struct recording *recording)
{
    recording->events.period.is_last = true;
    if (recording->prober)
        prober_finish(recording->prober);
    engine_finish(&recording->engine);
    if (recording->reporter)
        recording->statistics_status = reporter_finish(recording->reporter);
    recording->events.period.end_ns = recording->end_ns;
}

/* What is still in the ring buffer after this belongs to the next period. */
static void catch_up(struct recording *recording)
{
    int drains = 0;

    EVENTS_CALL(&recording->events, before_reading);
    recording->events.period.end_ns = now_ns();
    do
        engine_drain(&recording->engine);
    while (recording->engine.is_behind && ++drains < MAX_DRAINS);
    kernel_hold_records(recording->kernel);
    overhead_read(&recording->model.overhead);
    engine_update(&recording->engine);
}

static void add_comments(struct profile *profile, const struct notes *notes)
{
    array_for_each (text, &notes->all)
        profile_add_comment(profile, *text);
}

void recording_gather(struct recording *recording, struct table *earlier_counts)
{
    struct events *events = &recording->events;

    (recording->end_ns ? finish : catch_up)(recording);
    events->period.probes = prober_totals(recording->prober);
    events->period.cpu = (struct cpu_totals){
        recording->engine.totals.ticks - recording->cpu_before.ticks,
        recording->model.overhead.cpu.total_ns - recording->cpu_before.accounted_ns};
    events_read(events);
    if (!recording->config->kernel.has_periods)
        log_progress("naming frames");
    array_for_each (event, &events->open)
        (*event)->profile = (*event)->is_shown ? event_profile(*event) : NULL;
    notes_gather(recording, earlier_counts);
    array_for_each (event, &events->open) {
        if (!(*event)->is_shown)
            continue;

        SCOPED char *filtered = filter_describe(events->filter, (*event)->profile);

        if (events->filter->conditions.count)
            notes_add(&(*event)->notes, "%s", filtered);
        time_axis_add_notes(*event);
        add_comments((*event)->profile, &(*event)->notes);
        add_comments((*event)->profile, &recording->notes.of_samples);
        add_comments((*event)->profile, &recording->notes.of_probes);
    }
}

void recording_next_period(struct recording *recording)
{
    recording->cpu_before.ticks += recording->events.period.cpu.ticks;
    recording->cpu_before.accounted_ns += recording->events.period.cpu.accounted_ns;
    /* The server joins slices into windows of any length, so there peaks count from the attach. */
    events_start_period(&recording->events, recording->config->mode != RUN_SERVE);
    if (sweep_if_due(&recording->engine) && recording->reporter)
        reporter_forget_names(recording->reporter);
}

const struct profile *recording_profile(const struct recording *recording,
                                        const struct event_output *output)
{
    return events_find(&recording->events, output->event)->profile;
}

int recording_exit_status(const struct recording *recording, bool is_delivered)
{
    return recording->statistics_status
               ?: is_delivered && !recording->events.period.probes.has_failed ? EXIT_DONE
                                                                              : EXIT_FAILED;
}
