#include "run/monitor.h"

#include "base/clock.h"
#include "base/log.h"
#include "statistics/limits.h"
#include "event/wall.h"
#include "output/sink.h"
#include "output/stats_json.h"
#include "output/stats_table.h"
#include "output/top.h"

#include <unistd.h>

/* With this many closed contexts waiting, they get a report of their own. */
#define MAX_WAITING_CONTEXTS 10000
#define PLAIN_ROWS 12
#define FIRST_VIEW_NS (300 * NS_PER_MS)

struct monitor {
    const struct options *options;
    struct collector *collector;
    const struct prober *prober;
    struct counter_slots slots;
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

static u64 period_of(const struct monitor *monitor)
{
    return NS_PER_SECOND / monitor->options->frequency;
}

static struct statistics *statistics_of(const struct monitor *monitor)
{
    return &monitor->collector->statistician->statistics;
}

struct monitor *monitor_new(const struct options *options)
{
    const char *path = options->statistics.path;
    int fd = path ? sink_open_growing(path, "--stats") : -1;

    if (path && fd < 0)
        return NULL;

    struct monitor *monitor = alloc_zeroed(sizeof(*monitor));

    *monitor = (struct monitor){.options = options, .file = path ? sink_as_file(fd) : NULL};
    slots_init(&monitor->slots);
    return monitor;
}

void monitor_free(struct monitor *monitor)
{
    if (!monitor)
        return;
    monitor_stop(monitor);
    live_profile_free(&monitor->live);
    if (monitor->file)
        fclose(monitor->file);
    free(monitor);
}

struct counter_slots *monitor_slots(struct monitor *monitor)
{
    return monitor ? &monitor->slots : NULL;
}

void monitor_connect(struct monitor *monitor, struct collector *collector,
                     const struct prober *prober)
{
    const struct options *options = monitor->options;
    struct statistician *statistician = statistician_new(&collector->threads, &collector->functions,
                                                         &monitor->slots, period_of(monitor));

    monitor->collector = collector;
    monitor->prober = prober;
    monitor->limits = (struct limits){
        .options = &options->statistics, .live = &monitor->live, .kernel = collector->kernel};
    collector->statistician = statistician;
    statistician->statistics.instance = options->statistics.instance;
    statistician->vmem = options->features.vmem ? &collector->memory.vmem : NULL;
    statistician->has_rss = options->features.rss;
    statistician->on_heap = limits_check;
    statistician->heap_limit = options->statistics.heap_limit;
    statistician->observer = &monitor->limits;
}

void monitor_prepare(struct monitor *monitor)
{
    live_profile_init(&monitor->live, monitor->collector, period_of(monitor));
    statistician_read(monitor->collector->statistician, true);
}

void monitor_start(struct monitor *monitor)
{
    u64 interval = monitor->options->statistics.interval_ns;

    if (monitor->options->action == ACTION_TOP && top_has_terminal())
        monitor->top = top_open();
    monitor->start_time = monitor->last_reading = now_ns();
    monitor->next_reading =
        monitor->start_time + (monitor->top ? MIN(interval, FIRST_VIEW_NS) : interval);
}

int monitor_input(const struct monitor *monitor)
{
    return monitor && monitor->top ? STDIN_FILENO : -1;
}

bool monitor_is_talking(const struct monitor *monitor)
{
    return monitor &&
           (monitor->options->action == ACTION_TOP || monitor->options->statistics.prints_table ||
            (monitor->file && sink_is_standard_output(monitor->options->statistics.path)));
}

/* Until the end, a tick that the kernel has counted may be on its way, and is not lost. */
static void describe_losses(struct monitor *monitor, struct statistics *statistics)
{
    struct counters kernel = kernel_counters(monitor->collector->kernel);
    struct probe_totals probes = prober_totals(monitor->prober);
    const struct probe_counters *counters = &probes.counters;

    statistics->lost_samples = statistics->is_final ? monitor->collector->totals.lost
                                                    : kernel.lost_ticks + kernel.untracked_ticks;
    statistics->lost_events = kernel.lost_events + kernel.lost_mappings + kernel.lost_reports +
                              kernel.untracked_contexts + counters->without_room;
    statistics->unmatched_enters =
        counters->unwound + counters->abandoned + counters->open_at_exit + counters->open_at_end;
    statistics->unmatched_returns = counters->unmatched_returns;
    statistics->is_partial = probe_totals_are_partial(&probes);
}

static void write_report(struct monitor *monitor)
{
    struct statistics *statistics = statistics_of(monitor);
    u64 kept;

    statistics->time_ns = clock_ns(CLOCK_REALTIME);
    statistics->elapsed_ns = now_ns() - monitor->start_time;
    describe_losses(monitor, statistics);
    if (monitor->file && !monitor->has_failed && options_have_periods(monitor->options) &&
        !sink_has_room(monitor->options->statistics.path, 0, &kept)) {
        log_error("the disk of %s is nearly full, and its last %s are left to others; recording "
                  "goes on without statistics",
                  monitor->options->statistics.path, units_size(kept).text);
        monitor->has_failed = true;
    }

    int error =
        monitor->file && !monitor->has_failed ? stats_json_write(statistics, monitor->file) : 0;

    if (error)
        log_error("cannot write the statistics to %s: %s; recording goes on without them",
                  monitor->options->statistics.path, strerror(-error));
    monitor->has_failed |= error != 0;
}

static void print_table(struct monitor *monitor, FILE *file, const struct profile *profile)
{
    const char *locale = getenv("LC_ALL") ?: getenv("LANG") ?: "";
    struct table_view view = {ORDER_BY_CPU, "", PLAIN_ROWS, strcasestr(locale, "utf") != NULL};
    struct table_lines lines = stats_table(statistics_of(monitor), profile, &view);

    array_for_each (line, &lines.all)
        fprintf(file, "%s\n", line->text);
    fputs("\n", file);
    fflush(file);
    table_lines_free(&lines);
}

static void show(struct monitor *monitor)
{
    if (monitor->options->statistics.prints_table)
        print_table(monitor, stderr, NULL);
    if (monitor->options->action != ACTION_TOP || (monitor->top && top_is_paused(monitor->top)))
        return;
    live_profile_update(&monitor->live);
    if (monitor->top)
        top_show(monitor->top, statistics_of(monitor), monitor->live.profile);
    else
        print_table(monitor, stdout, monitor->live.profile);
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

static void read_and_report(struct monitor *monitor)
{
    struct statistics *statistics = statistics_of(monitor);
    u64 now = now_ns();

    statistician_read(monitor->collector->statistician, false);
    end_interval(statistics);
    statistics->interval_ns = now - monitor->last_reading;
    monitor->last_reading = now;
    write_report(monitor);
    show(monitor);
}

/* out.pb.gz becomes out.limit-1.pb.gz. Calls are counted up only at the end. */
static void write_snapshot(struct monitor *monitor)
{
    struct probe_totals probes = prober_totals(monitor->prober);
    char tag[32];

    kernel_hold_records(monitor->collector->kernel);
    snprintf(tag, sizeof(tag), "limit-%lu", ++monitor->snapshots);
    memory_watch_give_values(&monitor->collector->memory,
                             probe_totals_saw_frees(&probes, &monitor->options->probes), NO_SLOT);
    if (monitor->options->features.wall)
        wall_give_values(monitor->collector, monitor->start_time, now_ns());
    array_for_each (wanted, &monitor->options->outputs) {
        const char *path = strcmp(wanted->output.path, "-") ? wanted->output.path : "tracer";
        struct output output = {format_tagged_path(path, tag), wanted->output.format};
        struct profile *profile = event_profile(
            monitor->collector, wanted->event == EVENT_CALLS ? EVENT_CPU : wanted->event,
            period_of(monitor));

        profile->duration_ns = now_ns() - monitor->collector->memory.vmem.start_time;
        profile->start_time_ns = clock_ns(CLOCK_REALTIME) - profile->duration_ns;
        if (output_write(&output, profile, &monitor->options->grouping))
            monitor->has_failed = true;
        else
            log_info("wrote %s", output.path);
        profile_free(profile);
        free((char *)output.path);
    }
    monitor->limits.wants_snapshot = false;
}

static void fold(struct monitor *monitor)
{
    statistician_fold(monitor->collector->statistician);
    monitor->live_contexts = 0;
    array_for_each (process, &statistics_of(monitor)->processes)
        monitor->live_contexts += (*process)->contexts.count;
}

u64 monitor_poll(struct monitor *monitor)
{
    struct statistician *statistician = monitor->collector->statistician;
    u64 interval = monitor->options->statistics.interval_ns;

    if (now_ns() >= monitor->next_reading) {
        read_and_report(monitor);
        fold(monitor);
        /* A reading that takes longer than the interval must not crowd out the ring buffer. */
        monitor->next_reading = MAX(monitor->next_reading + interval,
                                    now_ns() + (now_ns() - monitor->last_reading) / 2);
    } else if (statistician->closed_count > MAX(MAX_WAITING_CONTEXTS, monitor->live_contexts)) {
        statistician_total(statistician);
        write_report(monitor);
        fold(monitor);
    }
    if (monitor->limits.wants_snapshot)
        write_snapshot(monitor);
    if (monitor->top && !top_handle_input(monitor->top))
        return MONITOR_QUIT;
    return monitor->next_reading - MIN(now_ns(), monitor->next_reading);
}

void monitor_forget_names(struct monitor *monitor)
{
    live_profile_free(&monitor->live);
    live_profile_init(&monitor->live, monitor->collector, period_of(monitor));
}

void monitor_stop(struct monitor *monitor)
{
    top_close(monitor->top);
    monitor->top = NULL;
}

int monitor_finish(struct monitor *monitor)
{
    statistics_of(monitor)->is_final = true;
    read_and_report(monitor);
    if (monitor->limits.wants_snapshot)
        write_snapshot(monitor);
    return monitor->limits.times_exceeded ? EXIT_EXCEEDED
           : monitor->has_failed          ? EXIT_FAILED
                                          : EXIT_DONE;
}
