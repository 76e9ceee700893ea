#include "run/summary.h"

#include "base/log.h"
#include "run/growth.h"
#include "run/notes.h"

#define SHOWN_COUNTERS 50

static void print_counter(bool *has_heading, u64 value, const char *name, const char *remark)
{
    if (!*has_heading) {
        log_plain("%s", "");
        log_plain("%13s  counter", "value");
    }
    *has_heading = true;
    log_plain("%13s  %s%s", units_count(value).text, name, remark);
}

static void print_counters(const struct recording *recording)
{
    const struct probe_totals *probes = &recording->events.period.probes;
    const struct table *own = &recording->counters.values;
    const struct probe_spec *spec = &recording->config->probes;
    bool has_heading = false;

    for (size_t index = 0; index < spec->sections.count; index++)
        if (spec->sections.items[index].kind == SECTION_COUNTER &&
            !(probes->never_attached >> index & 1))
            print_counter(&has_heading, probes->counters.sections[index],
                          spec->sections.items[index].name,
                          probe_totals_are_partial(probes) ? " (partial)" : "");
    for (u32 id = 0; id < MIN(table_count(own), SHOWN_COUNTERS); id++) {
        const struct runtime_counter *counter = table_value(own, id);
        SCOPED char *remark = alloc_printf(" (in pid %u, from its start%s)", counter->process->pid,
                                           counter->is_final ? "" : " to its last tick");

        print_counter(&has_heading, counter->value, counter->name, remark);
    }
    if (table_count(own) > SHOWN_COUNTERS)
        log_plain("%13s  and %u more", "", table_count(own) - SHOWN_COUNTERS);
}

static void print_source_cost(const struct source_overhead *cost, enum cost_source source)
{
    if (!cost->count)
        return;
    if (source == COST_PROBES)
        log_info("  probe overhead: %s a hit, %s in all, %.2f%% of the target's CPU",
                 units_duration(cost->ns / cost->count).text, units_duration(cost->ns).text,
                 units_percent(cost->ns, MAX(cost->cpu_ns, cost->ns)));
    else if (source == COST_TICKS)
        log_info("  ticks: %s each with its interrupt, %s in all",
                 units_duration(cost->ns / cost->count).text, units_duration(cost->ns).text);
    else if (source != COST_LIFECYCLE)
        log_info("  %s: %s, of which %s for stacks", cost->rule.name, units_duration(cost->ns).text,
                 units_duration(cost->stack_ns).text);
    else if (cost->ns >= NS_PER_MS)
        log_info("  following processes: %s", units_duration(cost->ns).text);
}

static void print_cost(const struct overhead *overhead)
{
    u64 ns = overhead_total_ns(overhead);

    log_info("cost: %s to the target, %.2f%% of its CPU; %s of CPU in the tracer",
             units_duration(ns).text, units_percent(ns, MAX(overhead->cpu_ns, ns)),
             units_duration(clock_ns(CLOCK_PROCESS_CPUTIME_ID)).text);
    for (int source = 0; source < COST_SOURCE_COUNT; source++)
        print_source_cost(&overhead->of[source], source);
}

void summary_print(const struct recording *recording)
{
    const struct events *events = &recording->events;
    struct short_text duration = units_duration(recording->end_ns - events->start_ns);
    u64 hits = events->period.probes.counters.hits;
    u64 ticks = recording->engine.totals.ticks + events_missed_ticks(events);

    if (recording->config->shown_events & event_bit(&cpu_event))
        log_info("%s: %s of CPU in %s", recording->model.description,
                 units_duration(ticks * events_tick_ns(events)).text, duration.text);
    else
        log_info("%s: recorded for %s", recording->model.description, duration.text);
    array_for_each (event, &events->open)
        if ((*event)->is_shown && (*event)->ops->print_tables)
            (*event)->ops->print_tables(*event);
    print_counters(recording);
    log_plain("%s", "");
    array_for_each (event, &events->open) {
        if ((*event)->is_shown && (*event)->ops->print_totals)
            (*event)->ops->print_totals(*event);
        notes_print(&(*event)->notes);
    }
    notes_print(&recording->notes.of_samples);
    if (hits || spec_sections(events->probes, ~(1U << SECTION_HOOKS)))
        log_info("%s probe hit%s", units_count(hits).text, units_plural(hits));
    notes_print(&recording->notes.of_probes);
    print_cost(&recording->model.overhead);
    growth_print(recording);
}

void summary_print_notes(const struct recording *recording)
{
    notes_print(&recording->notes.of_samples);
    notes_print(&recording->notes.of_probes);
}

void summary_print_totals(struct recording *recording)
{
    struct events *events = &recording->events;

    events->period.cpu =
        (struct cpu_totals){recording->engine.totals.ticks, recording->model.overhead.cpu.total_ns};
    notes_gather(recording, NULL);
    log_info("%s: recorded for %s", recording->model.description,
             units_duration(recording->end_ns - events->start_ns).text);
    if (recording->config->shown_events & event_bit(&cpu_event))
        cpu_event.print_totals(events_find(events, &cpu_event));
    array_for_each (event, &events->open)
        notes_print(&(*event)->notes);
    summary_print_notes(recording);
    print_cost(&recording->model.overhead);
}
