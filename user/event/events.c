#include "event/events.h"

#include <stdio.h>

void events_require(event_set set, struct kernel_options *options)
{
    for (size_t i = 0; i < event_count; i++) {
        const struct event_ops *ops = event_list[i];

        if ((set >> i & 1) && ops->require)
            ops->require(&options->features);
        if ((set >> i & 1) && ops->tracepoints)
            options->groups[options->group_count++] =
                (struct tracepoint_group){ops->tracepoints, ops->cost.source};
    }
}

static void open_event(struct events *events, const struct event_ops *ops, bool is_shown,
                       bool is_timed)
{
    struct model *model = events->engine->model;
    struct event *event = alloc_zeroed(ops->size);
    struct cost_rule rule = ops->cost;

    *event = (struct event){.ops = ops,
                            .shared = events,
                            .is_shown = is_shown,
                            .keeps_moments = is_timed,
                            .moments.are_calls = ops->time_axis == AXIS_OF_CALLS};
    for (size_t i = 0; i < MAX_SAMPLE_TYPES && ops->types[i].name; i++)
        event->sums.value_size += sizeof(u64);
    rule.name = ops->name;
    rule.owner = event;
    if (ops->tracepoints && !model->overhead.of[rule.source].rule.name)
        overhead_add_rule(&model->overhead, rule);
    if (ops->is_memory && is_shown)
        footprint_open(&events->footprint, model);
    subscribe(&model->subscribers, &ops->subscription, event);
    array_push(&events->open, event);
}

void events_open(struct events *events, event_set opened, event_set shown, event_set timed)
{
    events->boot = machine_boot();
    tallies_init(&events->tallies, events->engine);
    for (size_t i = 0; i < event_count; i++)
        if (opened >> i & 1)
            open_event(events, event_list[i], shown >> i & 1, timed >> i & 1);
    EVENTS_CALL(events, open);
}

static void clear_period(struct event *event)
{
    table_free(&event->sums);
    moments_clear(&event->moments);
    profile_free(event->profile);
    event->profile = NULL;
}

void events_close(struct events *events)
{
    EVENTS_CALL(events, close);
    array_for_each (event, &events->open) {
        clear_period(*event);
        notes_reset(&(*event)->notes, NULL);
        free(*event);
    }
    array_free(&events->open);
    tallies_free(&events->tallies);
    array_free(&events->footprint.live);
}

struct event *events_find(const struct events *events, const struct event_ops *ops)
{
    array_for_each (event, &events->open)
        if ((*event)->ops == ops)
            return *event;
    return NULL;
}

void events_start(struct events *events, u64 time)
{
    events->start_ns = events->period.start_ns = events->footprint.start_ns = time;
    EVENTS_CALL(events, start, time);
}

void events_read(struct events *events)
{
    tallies_read(&events->tallies, NO_SLOT);
    EVENTS_CALL(events, read);
}

void events_start_period(struct events *events, bool restarts_peaks)
{
    events->period.start_ns = events->period.end_ns;
    tallies_end_period(&events->tallies);
    if (restarts_peaks)
        footprint_restart(&events->footprint, events->period.start_ns);
    array_for_each (event, &events->open)
        clear_period(*event);
    EVENTS_CALL(events, start_period);
}

/* N ticks are known to about the square root of N. */
bool events_cpu_totals_differ(const struct events *events)
{
    const double deviations = 4, least_share = 0.03;
    double sampled = (double)events->period.cpu.ticks;
    double accounted = (double)events->period.cpu.accounted_ns / (double)events_tick_ns(events);
    double larger = MAX(sampled, accounted), apart = larger - MIN(sampled, accounted);

    return apart > least_share * larger && apart * apart > deviations * deviations * larger;
}

u64 events_missed_ticks(const struct events *events)
{
    struct cpu_totals cpu = events->period.cpu;
    u64 accounted = cpu.accounted_ns / events_tick_ns(events);

    return events_cpu_totals_differ(events) ? accounted - MIN(accounted, cpu.ticks) : 0;
}

bool events_show_holdings(const struct events *events, const struct process *process)
{
    return !process->was_replaced && (!events->settings->has_periods || !process->has_ended ||
                                      (process->is_named && events->period.is_last));
}

u64 event_covered_ns(const struct event *event)
{
    const struct period *period = &event->shared->period;
    u64 stop = event_model(event)->overhead.of[event->ops->cost.source].stopped_at ?: UINT64_MAX;

    return MAX(MIN(stop, period->end_ns), period->start_ns) - period->start_ns;
}

struct short_text event_coverage(const struct event *event)
{
    const struct period *period = &event->shared->period;
    u64 covered_ns = event_covered_ns(event);
    struct short_text out = {""};

    if (covered_ns < period->end_ns - period->start_ns)
        snprintf(out.text, sizeof(out.text), " in the first %.10s only",
                 units_duration(covered_ns).text);
    return out;
}

void events_note_stop(const struct events *events, enum cost_source source, struct notes *notes)
{
    const struct source_overhead *cost = &events->engine->model->overhead.of[source];
    struct short_text after =
        units_duration(cost->stopped_at - MIN(cost->stopped_at, events->start_ns));

    if (cost->stopped_at && source == COST_PROBES)
        notes_add(notes,
                  "counts are partial: after %s the probes took %.0f%% of the target's CPU time, "
                  "and were detached",
                  after.text, cost->stopped_at_percent);
    else if (cost->stopped_at)
        notes_add(notes,
                  "%s is partial: after %s it took %.0f%% of the target's time, and was detached",
                  cost->rule.name, after.text, cost->stopped_at_percent);
}
