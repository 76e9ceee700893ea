/* The event cpu: where the ticks found the target's threads running. */
#include "base/log.h"
#include "event/list.h"
#include "event/rankings.h"
#include "event/thermometer.h"
#include "event/time_axis.h"
#include "model/task_labels.h"
#include "profile/hottest.h"

#define SHOWN_LABELS 8

struct cpu {
    struct event event;
    struct table heap_peaks; /* in bytes, by the name of the context */
    struct thermometer thermometer;
};

static void open_cpu(void *self)
{
    ((struct cpu *)self)->heap_peaks = TABLE_OF(u64);
}

static void forget_period(void *self)
{
    table_free(&((struct cpu *)self)->heap_peaks);
    thermometer_free(&((struct cpu *)self)->thermometer);
}

static void on_sample(void *self, const struct sample *sample)
{
    struct cpu *cpu = self;

    if (!sample->ticks)
        return;

    u64 *sums = event_sums(&cpu->event, sample->trace);

    sums[0] += sample->ticks;
    sums[1] += sample->ticks * events_tick_ns(cpu->event.shared);
    time_axis_add_tick(&cpu->event, sample);
    thermometer_add(&cpu->thermometer, cpu->event.shared->engine, sample);
    if (sample->heap_bytes) {
        const char *context =
            traces_label(&cpu->event.shared->engine->traces, sample->trace, "context");
        u64 *peak = table_put(&cpu->heap_peaks, context, strlen(context), NULL);

        *peak = MAX(*peak, sample->heap_bytes - 1);
    }
}

static void find_tasks(void *self)
{
    task_labels_poll(&event_model(self)->processes, false);
}

static u64 poll_tasks(void *self)
{
    return task_labels_poll(&event_model(self)->processes, true);
}

/* Left out, the time that no tick met would make every other share too large. */
static void read_missed_time(void *self)
{
    struct event *event = self;
    struct engine *engine = event->shared->engine;
    u64 ticks = events_missed_ticks(event->shared);

    /* The kernel's total is not read for a snapshot. */
    if (event->shared->period.is_snapshot)
        return;

    struct trace trace = {TABLE_NONE, NO_LABELS,
                          stacks_marker(&engine->stacks, MARKER_NOT_SAMPLED)};
    u64 *sums = event_sums(event, traces_add(&engine->traces, trace));

    sums[0] = ticks;
    sums[1] = ticks * events_tick_ns(event->shared);
}

static void add_notes(void *self, struct shared_notes *shared)
{
    const struct event *event = self;
    struct cpu_totals cpu = event->shared->period.cpu;
    u64 sampled_ns = cpu.ticks * events_tick_ns(event->shared);

    if (event->is_shown && events_cpu_totals_differ(event->shared))
        notes_add(&shared->of_samples,
                  "the ticks stand for %s of CPU, and the kernel's accounting has %s; that is more "
                  "than sampling noise, so %s",
                  units_duration(sampled_ns).text, units_duration(cpu.accounted_ns).text,
                  sampled_ns < cpu.accounted_ns ? "where the rest went is unknown: [between ticks]"
                                                : "CPU times are too high");
}

static void print_threads(const struct engine *engine, u64 period_ns, u64 missed)
{
    SCOPED struct thread_list threads = threads_ranked(&engine->model->threads, THREAD_TICKS);
    u64 all = engine->totals.ticks + missed, rest = 0;

    log_plain("%s", "");
    log_plain("        CPU   share      tid  thread");
    for (size_t i = 0; i < threads.all.count; i++) {
        const struct thread *thread = threads.all.items[i].thread;
        u64 ticks = thread->counts[THREAD_TICKS];

        if (i < SHOWN_THREADS)
            log_plain("  %9s  %5.1f%%  %7u  %s", units_duration(ticks * period_ns).text,
                      units_percent(ticks, all), thread->key.tid, thread_name(thread));
        else
            rest += ticks;
    }
    if (rest)
        log_plain("  %9s  %5.1f%%           and %zu more", units_duration(rest * period_ns).text,
                  units_percent(rest, all), threads.all.count - SHOWN_THREADS);
    if (missed)
        log_plain("  %9s  %5.1f%%           [between ticks]",
                  units_duration(missed * period_ns).text, units_percent(missed, all));
}

/* Prints nothing unless the label has at least so many values. */
static void print_label(const struct cpu *cpu, const char *key, size_t least)
{
    const struct profile *profile = cpu->event.profile;
    const struct events *events = cpu->event.shared;
    u64 total_ns = (events->engine->totals.samples + events_missed_ticks(events)) * profile->period;
    SCOPED struct label_shares shares;

    profile_share_by_label(profile, key, profile->default_sample_type, &shares);
    if (shares.all.count < least)
        return;
    log_plain("%s", "");
    log_plain("        CPU   share  %s", key);
    for (size_t i = 0; i < MIN(shares.all.count, SHOWN_LABELS); i++) {
        const struct label_share *share = &shares.all.items[i];
        const char *name = profile_string(profile, share->text);
        const u64 *peak =
            strcmp(key, "context") == 0 ? table_get(&cpu->heap_peaks, name, strlen(name)) : NULL;

        log_plain("  %9s  %5.1f%%  %s%s%s", units_duration(share->value).text,
                  units_percent(share->value, total_ns), name, peak ? ", heap seen up to " : "",
                  peak ? units_size(*peak).text : "");
    }
    if (shares.all.count > SHOWN_LABELS)
        log_plain("                     and %zu more", shares.all.count - SHOWN_LABELS);
}

static void print_tables(const void *self)
{
    const struct cpu *cpu = self;
    const struct engine *engine = cpu->event.shared->engine;
    const u64 *own_heap = table_get(&cpu->heap_peaks, "", 0);

    if (!engine->totals.samples)
        return;
    rankings_print_hottest(cpu->event.profile);
    if (cpu->event.shared->filter->conditions.count)
        print_label(cpu, "thread", 1);
    else
        print_threads(engine, cpu->event.profile->period, events_missed_ticks(cpu->event.shared));
    if (table_count(&engine->model->processes.by_image) > 2)
        print_label(cpu, "process", 1);
    print_label(cpu, "unit", 2);
    print_label(cpu, "pod", 1);
    print_label(cpu, "container", 1);
    print_label(cpu, "context", 1);
    print_label(cpu, "phase", 1);
    if (own_heap)
        log_plain("  outside any context, heap seen up to %s", units_size(*own_heap).text);
    thermometer_print(&cpu->thermometer);
}

static void print_totals(const void *self)
{
    const struct totals *totals = &((const struct event *)self)->shared->engine->totals;

    log_info("%s sample%s, %s lost, %s incomplete", units_count(totals->samples).text,
             units_plural(totals->samples), units_count(totals->lost).text,
             units_count(totals->samples - totals->by_status[WALK_COMPLETE]).text);
}

const struct event_ops cpu_event = {
    .name = "cpu",
    .size = sizeof(struct cpu),
    .types = {{"samples", "count"}, {"cpu", "nanoseconds"}},
    .default_type = 1,
    .needs_ticks = true,
    .time_axis = AXIS_OF_TICKS,
    .cost.source = COST_TICKS,
    .open = open_cpu,
    .subscription = {.on_sample = on_sample, .poll = poll_tasks},
    .prepare = find_tasks,
    .read = read_missed_time,
    .add_notes = add_notes,
    .print_tables = print_tables,
    .print_totals = print_totals,
    .start_period = forget_period,
    .close = forget_period,
};
