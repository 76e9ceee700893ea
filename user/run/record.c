#include "run/record.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/signals.h"
#include "run/advice.h"
#include "statistics/budgets.h"
#include "run/cost_guard.h"
#include "run/feed.h"
#include "run/heap_objects.h"
#include "run/notes.h"
#include "run/periods.h"
#include "run/summary.h"
#include "run/reclaim.h"
#include "kernel/contexts.h"
#include "kernel/support.h"
#include "kernel/wall.h"
#include "output/sink.h"

#include <sys/resource.h>

/* Ctrl-C reaches a command too, and it needs a moment to end. */
#define INTERRUPTED_COMMAND_PATIENCE_MS 500

/* Each CPU and each probe takes two descriptors. */
static void raise_descriptor_limit(void)
{
    struct rlimit limit;

    if (getrlimit(RLIMIT_NOFILE, &limit))
        return;
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);
}

/* The command gets a descriptor that can only read, and only what is written for it. */
static bool share_statistics(struct recording *recording)
{
    struct command *command = &recording->targets.command;

    command->handle =
        kernel_share_statistics(recording->kernel, command->pid,
                                monitor_slots(recording->monitor)->names, &command->handle_id);
    if (command->handle < 0)
        log_error("cannot share the statistics: %s; run it with sudo", strerror(-command->handle));
    return command->handle >= 0;
}

static bool can_write(const struct options *options)
{
    if (options->every_ns)
        return !periods_check(options);
    array_for_each (output, &options->outputs)
        if (output_check(&output->output))
            return false;
    return true;
}

static bool needs_ticks(const struct options *options)
{
    return options->events[EVENT_CPU] || options->events[EVENT_WALL] ||
           options->features.statistics;
}

static bool prepare(struct recording *recording, struct feed *feed)
{
    const struct options *options = recording->options;
    struct kernel_options kernel_options = {.frequency = options->frequency,
                                            .expects_new_files = options_follow_children(options),
                                            .features = options->features,
                                            .has_periods = options_have_periods(options),
                                            .max_walk_ns = options->max_walk_ns,
                                            .tick_allowance_ns =
                                                cost_guard_tick_allowance(options)};

    if (targets_open(&recording->targets, options) || !kernel_is_supported() || !can_write(options))
        return false;
    raise_descriptor_limit();
    return (recording->signal_fd = signals_catch()) >= 0 &&
           (options->action != ACTION_SERVE || feed_open(feed, options)) &&
           (recording->kernel = kernel_open(&kernel_options)) &&
           (!needs_ticks(options) || !kernel_open_clocks(recording->kernel)) &&
           (!options->features.statistics || (recording->monitor = monitor_new(options)));
}

static bool attach(struct recording *recording)
{
    const struct options *options = recording->options;
    struct collector *collector = recording->collector = collector_new(
        recording->kernel, &options->features, options->frames, options->max_overhead);

    if (options_have_periods(options))
        sweep_prepare(collector);
    collector->instance = options->statistics.instance;
    if (options->features.has_probes &&
        !(recording->prober =
              prober_new(&options->probes, &collector->processes, &collector->functions,
                         monitor_slots(recording->monitor), &collector->overhead)))
        return false;
    if (recording->monitor)
        monitor_connect(recording->monitor, collector, recording->prober);
    if (targets_follow(&recording->targets, collector, recording->prober) ||
        (options->heap_objects &&
         !heap_objects_prepare(&recording->targets, &collector->processes)) ||
        (options->statistics.is_shared && !share_statistics(recording)))
        return false;
    collector_find_threads(collector);
    if (recording->monitor)
        monitor_prepare(recording->monitor);
    if (needs_ticks(options) && kernel_start_ticks(recording->kernel))
        return false;
    overhead_start(&collector->overhead);
    return !recording->prober || prober_start(recording->prober);
}

static void announce(const struct recording *recording)
{
    const struct targets *targets = &recording->targets;
    size_t count = targets->processes.count + targets->member_count;
    struct buffer more = {0};

    if (count > 1)
        buffer_printf(&more, " and %zu more", count - 1);
    if (recording->options->events[EVENT_CPU])
        buffer_printf(&more, " at %u Hz", recording->options->frequency);
    if (count)
        log_info("attached to %u (%s)%s", recording->collector->main_process->pid,
                 targets->is_command ? targets->command.file ?: targets->command.name
                                     : recording->collector->description,
                 buffer_text(&more));
    else
        log_info("attached to %s, which has no process yet%s", targets->name, buffer_text(&more));
    buffer_free(&more);
}

/* Returns an exit status. */
static int write_results(struct recording *recording)
{
    const struct options *options = recording->options;
    struct results results = recording_gather(recording, NULL);
    ARRAY(const char *) written = {0};
    bool is_written = true;

    /* Files come first, as a stream may keep the tracer waiting. */
    for (int is_stream = 0; is_stream <= 1; is_stream++) {
        array_for_each (wanted, &options->outputs) {
            if (sink_is_stream(wanted->output.path) != is_stream)
                continue;
            if (output_write(&wanted->output, results.profiles[wanted->event], &options->grouping))
                is_written = false;
            else if (strcmp(wanted->output.path, "-") != 0)
                array_push(&written, wanted->output.path);
        }
    }
    if (options->action != ACTION_TOP || options->outputs.count)
        summary_print(&results);
    else
        notes_print_all(&results);
    advice_print(&results, &recording->targets);
    array_for_each (path, &written)
        log_info("wrote %s", *path);
    array_free(&written);
    if (!budgets_check(&results, recording->collector))
        results.status = EXIT_EXCEEDED;
    results_free(&results);
    return results_status(&results, is_written);
}

static int record(struct recording *recording, struct feed *feed)
{
    const struct options *options = recording->options;
    u64 start = recording->start_ns = recording->period_start_ns = now_ns();
    struct periods periods;
    struct loop_task task = options->every_ns  ? periods_start(&periods, recording)
                            : feed->server.pid ? feed_start(feed, recording)
                                               : (struct loop_task){0};

    recording->collector->memory.vmem.start_time = start;
    kernel_start_wall_clock(recording->kernel, start);
    announce(recording);
    if (targets_start(&recording->targets, recording->monitor ? recording->collector : NULL))
        return EXIT_FAILED;
    if (recording->monitor)
        monitor_start(recording->monitor);

    enum loop_end end = recording->end = loop_run(recording, task);

    signals_forget_interrupt();
    collector_walk_deferred_waits(recording->collector);
    recording->end_ns = now_ns();
    kernel_stop(recording->kernel);
    if (recording->monitor)
        monitor_stop(recording->monitor);
    if (end == LOOP_TARGETS_ENDED)
        collector_drain(recording->collector);
    overhead_read(&recording->collector->overhead);

    return options->every_ns  ? periods_finish(&periods)
           : feed->server.pid ? feed_finish(feed)
                              : write_results(recording);
}

int record_run(const struct options *options)
{
    struct recording recording = {.options = options};
    struct feed feed = {0};
    int status =
        prepare(&recording, &feed) && attach(&recording) ? record(&recording, &feed) : EXIT_FAILED;

    server_stop(&feed.server);
    monitor_free(recording.monitor);
    prober_free(recording.prober);
    collector_free(recording.collector);
    kernel_close(recording.kernel);
    /* This can take long, so all that costs the target or holds its files has gone by now. */
    if (recording.end_ns)
        status =
            targets_exit_status(&recording.targets,
                                recording.end == LOOP_SIGNAL ? INTERRUPTED_COMMAND_PATIENCE_MS : 0)
                ?: status;
    targets_close(&recording.targets);
    return status;
}
