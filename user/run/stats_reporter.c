#include "run/stats_reporter.h"

#include "base/clock.h"
#include "base/log.h"
#include "statistics/limits.h"
#include "event/events.h"
#include "output/sink.h"
#include "output/stats_json.h"
#include "output/stats_table.h"
#include "output/top.h"
#include "stack/waiting.h"

#include <unistd.h>

/* Once this many closed contexts are waiting, an extra report is written. */
#define MAX_WAITING_CONTEXTS 10000
#define PLAIN_ROWS 12
#define FIRST_VIEW_NS (300 * NS_PER_MS)

struct stats_reporter {
    const struct run_config *config;
    struct events *events;
    struct stats_tracker *tracker;
    const struct prober *prober;
    struct live_profile live;
    struct limits limits;
    struct top *top;
    FILE *file;
    bool has_failed;
    u64 start_time;
    u64 last_reading;
    u64 next_reading;
    u64 live_contexts;
    u64 snapshots;
};

static struct statistics *statistics_of(const struct stats_reporter *reporter)
{
    return &reporter->tracker->statistics;
}

struct stats_reporter *reporter_new(const struct run_config *config, struct events *events)
{
    const char *path = config->statistics.path;
    int fd = path ? sink_open_growing(path, "--stats") : -1;

    if (path && fd < 0)
        return NULL;

    struct stats_reporter *reporter = alloc_zeroed(sizeof(*reporter));

    *reporter = (struct stats_reporter){
        .config = config,
        .events = events,
        .tracker = tracker_new(events),
        .limits = {&config->statistics, &reporter->live, .kernel = events->engine->model->kernel},
        .file = path ? sink_as_file(fd) : NULL};
    reporter->tracker->heap_limit = config->statistics.heap_limit;
    reporter->tracker->on_heap = limits_check;
    reporter->tracker->observer = &reporter->limits;
    return reporter;
}

void reporter_free(struct stats_reporter *reporter)
{
    if (!reporter)
        return;
    reporter_stop(reporter);
    live_profile_free(&reporter->live);
    tracker_free(reporter->tracker);
    if (reporter->file)
        fclose(reporter->file);
    free(reporter);
}

struct stats_tracker *reporter_tracker(const struct stats_reporter *reporter)
{
    return reporter ? reporter->tracker : NULL;
}

void reporter_prepare(struct stats_reporter *reporter, const struct prober *prober)
{
    reporter->prober = prober;
    live_profile_init(&reporter->live, events_find(reporter->events, &cpu_event));
    tracker_read(reporter->tracker, true);
}

void reporter_start(struct stats_reporter *reporter)
{
    u64 interval = reporter->config->statistics.interval_ns;

    if (reporter->config->mode == RUN_TOP && top_has_terminal())
        reporter->top = top_open();
    reporter->start_time = reporter->last_reading = now_ns();
    reporter->next_reading =
        reporter->start_time + (reporter->top ? MIN(interval, FIRST_VIEW_NS) : interval);
}

int reporter_input(const struct stats_reporter *reporter)
{
    return reporter && reporter->top ? STDIN_FILENO : -1;
}

bool reporter_is_talking(const struct stats_reporter *reporter)
{
    return reporter &&
           (reporter->config->mode == RUN_TOP || reporter->config->statistics.prints_table ||
            (reporter->file && sink_is_standard_output(reporter->config->statistics.path)));
}

/* Until the end, a tick that the kernel has counted may be on its way, and is not lost. */
static void describe_losses(struct stats_reporter *reporter, struct statistics *statistics)
{
    struct counters kernel = kernel_counters(reporter->events->engine->model->kernel);
    struct probe_totals probes = prober_totals(reporter->prober);
    const struct probe_counters *counters = &probes.counters;

    statistics->lost_samples = statistics->is_final ? reporter->events->engine->totals.lost
                                                    : kernel.lost_ticks + kernel.untracked_ticks;
    statistics->lost_events = kernel.lost_events + kernel.lost_mappings + kernel.lost_reports +
                              kernel.untracked_contexts + counters->without_room;
    statistics->unmatched_enters =
        counters->unwound + counters->abandoned + counters->open_at_exit + counters->open_at_end;
    statistics->unmatched_returns = counters->unmatched_returns;
    statistics->is_partial = probe_totals_are_partial(&probes);
}

static void write_report(struct stats_reporter *reporter)
{
    struct statistics *statistics = statistics_of(reporter);
    u64 kept;

    statistics->time_ns = clock_ns(CLOCK_REALTIME);
    statistics->elapsed_ns = now_ns() - reporter->start_time;
    describe_losses(reporter, statistics);
    if (reporter->file && !reporter->has_failed && reporter->config->kernel.has_periods &&
        !sink_has_room(reporter->config->statistics.path, 0, &kept)) {
        log_error("the disk of %s is nearly full, and its last %s are left to others; recording "
                  "goes on without statistics",
                  reporter->config->statistics.path, units_size(kept).text);
        reporter->has_failed = true;
    }

    int error =
        reporter->file && !reporter->has_failed ? stats_json_write(statistics, reporter->file) : 0;

    if (error)
        log_error("cannot write the statistics to %s: %s; recording goes on without them",
                  reporter->config->statistics.path, strerror(-error));
    reporter->has_failed |= error != 0;
}

static void print_table(struct stats_reporter *reporter, FILE *file, const struct profile *profile)
{
    const char *locale = getenv("LC_ALL") ?: getenv("LANG") ?: "";
    struct table_view view = {ORDER_BY_CPU, "", PLAIN_ROWS, strcasestr(locale, "utf") != NULL};
    struct table_lines lines = stats_table(statistics_of(reporter), profile, &view);

    array_for_each (line, &lines.all)
        fprintf(file, "%s\n", line->text);
    fputs("\n", file);
    fflush(file);
    table_lines_free(&lines);
}

static void show(struct stats_reporter *reporter)
{
    if (reporter->config->statistics.prints_table)
        print_table(reporter, stderr, NULL);
    if (reporter->config->mode != RUN_TOP || (reporter->top && top_is_paused(reporter->top)))
        return;
    live_profile_update(&reporter->live);
    if (reporter->top)
        top_show(reporter->top, statistics_of(reporter), reporter->live.profile);
    else
        print_table(reporter, stdout, reporter->live.profile);
}

static void end_interval(struct statistics *statistics)
{
    array_for_each (process, &statistics->processes) {
        usage_end_interval(&(*process)->usage);
        array_for_each (thread, &(*process)->threads)
            usage_end_interval(&(*thread)->usage);
        array_for_each (context, &(*process)->contexts)
            usage_end_interval(&(*context)->usage);
    }
}

static void read_and_report(struct stats_reporter *reporter)
{
    struct statistics *statistics = statistics_of(reporter);
    u64 now = now_ns();

    tracker_read(reporter->tracker, false);
    end_interval(statistics);
    statistics->interval_ns = now - reporter->last_reading;
    reporter->last_reading = now;
    write_report(reporter);
    show(reporter);
}

/* out.pb.gz becomes out.limit-1.pb.gz. Calls are counted up only at the end. */
static void write_snapshot(struct stats_reporter *reporter)
{
    struct events *events = reporter->events;
    char tag[32];

    kernel_hold_records(events->engine->model->kernel);
    snprintf(tag, sizeof(tag), "limit-%lu", ++reporter->snapshots);
    events->period.end_ns = now_ns();
    events->period.probes = prober_totals(reporter->prober);
    events->period.is_snapshot = true;
    events_read(events);
    events->period.is_snapshot = false;
    array_for_each (wanted, &reporter->config->outputs) {
        const char *path = sink_is_stream(wanted->output.path) ? "tracer" : wanted->output.path;
        struct output output = {format_tagged_path(path, tag), wanted->output.format};
        struct profile *profile = event_profile(
            events_find(events, wanted->event == &calls_event ? &cpu_event : wanted->event));

        if (output_write(&output, profile, &reporter->config->grouping))
            reporter->has_failed = true;
        else
            log_info("wrote %s", output.path);
        profile_free(profile);
        free((char *)output.path);
    }
    reporter->limits.wants_snapshot = false;
}

static void fold(struct stats_reporter *reporter)
{
    tracker_fold(reporter->tracker);
    reporter->live_contexts = 0;
    array_for_each (process, &statistics_of(reporter)->processes)
        reporter->live_contexts += (*process)->contexts.count;
}

u64 reporter_poll(struct stats_reporter *reporter)
{
    struct stats_tracker *tracker = reporter->tracker;
    u64 interval = reporter->config->statistics.interval_ns;
    bool is_due = now_ns() >= reporter->next_reading;
    bool has_many_closed =
        tracker->closed_count > MAX(MAX_WAITING_CONTEXTS, reporter->live_contexts);

    /* A tick that came after its context's last report would open that context again. */
    if (is_due || has_many_closed || reporter->limits.wants_snapshot)
        waiting_finish(reporter->events->engine, true);
    if (is_due) {
        read_and_report(reporter);
        fold(reporter);
        /* A reading that takes longer than the interval must not crowd out the ring buffer. */
        reporter->next_reading = MAX(reporter->next_reading + interval,
                                     now_ns() + (now_ns() - reporter->last_reading) / 2);
    } else if (has_many_closed) {
        tracker_total(tracker);
        write_report(reporter);
        fold(reporter);
    }
    if (reporter->limits.wants_snapshot)
        write_snapshot(reporter);
    if (reporter->top && !top_handle_input(reporter->top))
        return LOOP_QUIT;
    return time_until(reporter->next_reading);
}

void reporter_forget_names(struct stats_reporter *reporter)
{
    live_profile_free(&reporter->live);
    live_profile_init(&reporter->live, events_find(reporter->events, &cpu_event));
}

void reporter_stop(struct stats_reporter *reporter)
{
    top_close(reporter->top);
    reporter->top = NULL;
}

int reporter_finish(struct stats_reporter *reporter)
{
    statistics_of(reporter)->is_final = true;
    read_and_report(reporter);
    if (reporter->limits.wants_snapshot)
        write_snapshot(reporter);
    return reporter->limits.times_exceeded ? EXIT_EXCEEDED
           : reporter->has_failed          ? EXIT_FAILED
                                           : EXIT_DONE;
}
