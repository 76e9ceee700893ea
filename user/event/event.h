/* An event is one kind of profile, such as cpu or heap. Each is a module that fills in one struct
 * event_ops, and is named once in list.c. No other layer tells them apart. */
#pragma once

#include "base/clock.h"
#include "base/units.h"
#include "event/footprint.h"
#include "event/notes.h"
#include "event/tallies.h"
#include "probe/prober.h"
#include "profile/filter.h"

struct events;

/* An event's own struct starts with this. */
struct event {
    const struct event_ops *ops;
    struct events *shared;
    bool is_shown;           /* else it is only open for statistics or budgets */
    struct table sums;       /* by trace: a u64 for each sample type, in this period */
    struct profile *profile; /* made from the sums at the period's end, if it is shown */
    struct notes notes;      /* that concern no other event */
    bool keeps_moments;
    struct moments moments; /* of this period; see time_axis.h */
};

/* What an event has seen grow, in bytes. */
struct growth {
    u64 total;
    u64 largest;
    char *owner; /* of the largest part, such as "held by app.TABLE". The caller frees it */
};

/* What an event's moments are made of. */
enum time_axis {
    NO_TIME_AXIS,
    AXIS_OF_TICKS,
    AXIS_OF_WAITS, /* and ticks */
    AXIS_OF_CALLS,
};

/* Only the name, the size and the sample types are required. The operations are listed in the order
 * in which they are called. Each `self` is the event's own struct. */
struct event_ops {
    const char *name;
    size_t size; /* of its own struct */
    struct {
        const char *name;
        const char *unit;
    } types[MAX_SAMPLE_TYPES];
    u32 default_type;
    bool needs_ticks; /* its profile then has their period */
    bool is_memory;   /* its profile has a timeline of the target's size */
    bool has_levels;  /* values that are states, not sums, which `report` must not add up twice */
    enum time_axis time_axis;
    const char *const *tracepoints; /* see struct tracepoint_group */
    struct cost_rule cost;          /* all but the source is for those with tracepoints */

    /* Turns on the code in BPF that it needs. */
    void (*require)(struct features *features);
    /* Before any process is followed. */
    void (*open)(void *self);
    struct subscriber_ops subscription;
    /* Once the processes are followed, and before the recording's clock starts. */
    void (*prepare)(void *self);
    void (*start)(void *self, u64 time);
    /* Ahead of the last drain of a period, so that what it has BPF send is still taken. */
    void (*before_reading)(void *self);
    /* Gives the sums their values for the period so far. Without it, they grow with each sample. */
    void (*read)(void *self);
    /* Changes what the fields above have said of the profile. */
    void (*describe)(const void *self, struct profile *profile);
    /* Says where its figures are less than the truth: in its own notes, or in those of all. */
    void (*add_notes)(void *self, struct shared_notes *shared);
    /* The summary has the tables of every event, then the line of totals of each. */
    void (*print_tables)(const void *self);
    void (*print_totals)(const void *self);
    void (*find_growth)(const void *self, struct growth *growth);
    /* The next period has begun, and the sums are empty. */
    void (*start_period)(void *self);
    void (*close)(void *self);
};

/* Two measures of the same CPU time. */
struct cpu_totals {
    u64 ticks;
    u64 accounted_ns; /* by the kernel */
};

/* The stretch of the recording that is being read, which may be all of it. Its times are by the
 * monotonic clock. */
struct period {
    u64 start_ns;
    u64 end_ns;
    bool is_last;
    bool is_snapshot; /* it goes on, and is read again at its real end */
    struct cpu_totals cpu;
    struct probe_totals probes; /* these count from the attach */
};

/* The events of one recording, and what they share. */
struct events {
    struct engine *engine;
    const struct kernel_options *settings;
    const struct probe_spec *probes;
    const char *instance; /* a label for every sample, or null */
    bool has_heap_limits;
    const struct filter *filter;
    s64 boot;     /* see machine_boot() */
    u64 start_ns; /* of the recording */
    struct period period;
    struct tallies tallies;
    struct footprint footprint;
    ARRAY(struct event *) open;
};

/* The CPU time that one tick stands for. */
static inline u64 events_tick_ns(const struct events *events)
{
    return NS_PER_SECOND / events->settings->frequency;
}

static inline struct model *event_model(const struct event *event)
{
    return event->shared->engine->model;
}

/* The values of one row of its profile, which start at 0. */
static inline u64 *event_sums(struct event *event, u32 trace)
{
    return table_put(&event->sums, &trace, sizeof(trace), NULL);
}

/* Whether the period's ticks and the kernel's accounting differ by more than sampling noise. */
bool events_cpu_totals_differ(const struct events *events);

/* If they do: by how many ticks the kernel's accounting is larger. Else 0. */
u64 events_missed_ticks(const struct events *events);

/* Whether the memory that a process holds belongs in this period. A whole recording shows what each
 * had when it ended, and a period what is there at its end. */
bool events_show_holdings(const struct events *events, const struct process *process);

/* The part of the period in which it was attached. */
u64 event_covered_ns(const struct event *event);

/* That, for the heading of a table. Empty unless it was detached for its cost. */
struct short_text event_coverage(const struct event *event);

/* Notes that a source was detached for its cost, if it was. */
void events_note_stop(const struct events *events, enum cost_source source, struct notes *notes);
