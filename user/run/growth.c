#include "run/growth.h"

#include "base/log.h"
#include "target/memory_use.h"

/* A recording with no memory event mentions growth only past both of these. */
#define NOTABLE_BYTES (16 << 20)
#define NOTABLE_PERCENT 10

/* Less than this is what any program gains and loses. */
#define LEAST_GROWTH (256 << 10)

u64 growth_resident_now(const struct recording *recording)
{
    u64 bytes = 0;

    table_for_each (const struct process, process, &recording->model.processes.by_image) {
        struct memory_use use;

        if (!process->has_ended && !process->was_replaced &&
            memory_use_read(process_live_thread((pid_t)process->pid), &use))
            bytes += use.resident;
    }
    return bytes;
}

static bool has_readable_objects(const struct recording *recording)
{
    for (int runtime = 0; runtime < RUNTIME_COUNT; runtime++)
        if ((recording->model.processes.seen_runtimes >> runtime & 1) &&
            runtimes[runtime]->walk_objects)
            return true;
    return false;
}

/* Null if all that could tell more has been recorded. */
static const char *next_step(const struct recording *recording, u64 unexplained)
{
    event_set shown = recording->config->shown_events;
    bool wants_objects = has_readable_objects(recording) && !(shown & event_bit(&objects_event));

    if (!(shown & event_bit(&heap_event)))
        return wants_objects
                   ? "-e objects,heap would say what holds it, and which code allocated it"
                   : "-e heap would say which code allocated it";
    if (wants_objects)
        return "-e objects would say which variable holds it";
    return unexplained && !recording->config->kernel.features.rss
               ? "for the rest, -e rss would say which code touched the pages"
               : NULL;
}

/* Returns the most that one event accounts for. */
static u64 print_owners(const struct events *events)
{
    u64 explained = 0;

    array_for_each (event, &events->open) {
        struct growth growth = {0};

        if ((*event)->is_shown && (*event)->ops->find_growth)
            (*event)->ops->find_growth(*event, &growth);
        if (growth.largest >= LEAST_GROWTH)
            log_info("  %s: %s, of which %s %s", (*event)->ops->name, units_size(growth.total).text,
                     units_size(growth.largest).text, growth.owner);
        explained = MAX(explained, growth.total);
        free(growth.owner);
    }
    return explained;
}

void growth_print(const struct recording *recording)
{
    const struct events *events = &recording->events;
    const struct series_values *resident = &events->footprint.timeline.series[SERIES_RESIDENT];
    bool is_of_memory = events->footprint.model;
    u64 before = recording->first_resident,
        after = is_of_memory ? resident->last : recording->last_resident;
    u64 grown = after - MIN(before, after);

    if (!is_of_memory &&
        (!before || grown < NOTABLE_BYTES || grown < before / 100 * NOTABLE_PERCENT))
        return;
    if (!after)
        return;
    log_info("growth: resident memory went from %s to %s", units_size(before).text,
             units_size(after).text);

    u64 explained = print_owners(events);
    const char *advice = next_step(recording, explained < grown / 2 ? grown - explained : 0);

    if (advice && MAX(grown, explained) >= LEAST_GROWTH)
        log_info("  %s", advice);
}
