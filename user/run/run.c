#include "run/run.h"

#include "base/log.h"
#include "base/signals.h"
#include "kernel/contexts.h"
#include "kernel/support.h"
#include "output/sink.h"
#include "run/advice.h"
#include "run/dump.h"
#include "run/growth.h"
#include "run/heap_objects.h"
#include "run/periods.h"
#include "run/serving.h"
#include "run/summary.h"
#include "stack/sweep.h"
#include "statistics/budgets.h"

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

    command->handle = kernel_share_statistics(recording->kernel, command->pid,
                                              reporter_tracker(recording->reporter)->slots.names,
                                              &command->handle_id);
    if (command->handle < 0)
        log_error("cannot share the statistics: %s; run it with sudo", strerror(-command->handle));
    return command->handle >= 0;
}

static bool can_write(const struct run_config *config)
{
    if (config->every_ns)
        return !periods_check(config);
    array_for_each (output, &config->outputs)
        if (output_check(&output->output))
            return false;
    return true;
}

static bool needs_ticks(const struct run_config *config)
{
    for (size_t i = 0; i < event_count; i++)
        if ((config->open_events >> i & 1) && event_list[i]->needs_ticks)
            return true;
    return false;
}

static bool prepare(struct recording *recording, struct serving *serving)
{
    const struct run_config *config = recording->config;

    if (targets_open(&recording->targets, config) ||
        !kernel_is_supported(config->kernel.features.has_probes) || !can_write(config))
        return false;
    raise_descriptor_limit();
    return (recording->signal_fd = signals_catch()) >= 0 &&
           (config->mode != RUN_SERVE || serving_open(serving, config)) &&
           (recording->kernel = kernel_open(&config->kernel)) &&
           (!needs_ticks(config) || !kernel_open_clocks(recording->kernel));
}

static bool open_parts(struct recording *recording)
{
    const struct run_config *config = recording->config;

    model_init(&recording->model, recording->kernel, config->max_overhead);
    recording->model.files.uses_debuginfod = config->uses_debuginfod;
    recording->model.files.reads_all_sources =
        config->uses_debuginfod || config->frames == FRAMES_NATIVE || config->grouping.splits_lines;
    engine_init(&recording->engine, &recording->model, config->frames);
    if (config->kernel.has_periods)
        sweep_prepare(&recording->engine);
    else /* The runtimes' counters are only for the summary of a whole recording. */
        runtime_counters_init(&recording->counters, &recording->model);
    recording->events =
        (struct events){&recording->engine,
                        &config->kernel,
                        &config->probes,
                        .instance = config->statistics.instance,
                        config->statistics.heap_warn || config->statistics.heap_limit,
                        &config->filter};
    events_open(&recording->events, config->open_events, config->shown_events,
                config->timed_events);
    if (config->kernel.features.statistics &&
        !(recording->reporter = reporter_new(config, &recording->events)))
        return false;

    struct stats_tracker *tracker = reporter_tracker(recording->reporter);

    return !config->kernel.features.has_probes ||
           (recording->prober =
                prober_new(&config->probes, &recording->model, tracker ? &tracker->slots : NULL));
}

static void close_parts(struct recording *recording)
{
    notes_reset(&recording->notes.of_samples, NULL);
    notes_reset(&recording->notes.of_probes, NULL);
    prober_free(recording->prober);
    reporter_free(recording->reporter);
    runtime_counters_free(&recording->counters);
    events_close(&recording->events);
    engine_free(&recording->engine);
    model_free(&recording->model);
    kernel_close(recording->kernel);
}

static bool attach(struct recording *recording)
{
    const struct run_config *config = recording->config;

    if (targets_follow(&recording->targets, &recording->model, recording->prober) ||
        (config->probes.watches_objects &&
         !heap_objects_prepare(&recording->targets, &recording->model.processes)) ||
        (config->statistics.is_shared && !share_statistics(recording)))
        return false;
    EVENTS_CALL(&recording->events, prepare);
    if (recording->reporter)
        reporter_prepare(recording->reporter, recording->prober);
    if (needs_ticks(config) && kernel_start_ticks(recording->kernel))
        return false;
    overhead_start(&recording->model.overhead);
    return !recording->prober || prober_start(recording->prober);
}

static void announce(const struct recording *recording)
{
    const struct targets *targets = &recording->targets;
    size_t count = targets->processes.count + targets->member_count;
    SCOPED struct buffer more = {0};

    if (count > 1 && !recording->model.is_machine)
        buffer_printf(&more, " and %zu more", count - 1);
    if (recording->config->shown_events & event_bit(&cpu_event))
        buffer_printf(&more, " at %u Hz", recording->config->kernel.frequency);
    if (recording->model.is_machine)
        log_info("attached to %s (%zu processes)%s", targets->selection.title, count,
                 buffer_text(&more));
    else if (count)
        log_info("attached to %u (%s)%s", recording->model.main_process->pid,
                 targets->is_command ? targets->command.file ?: targets->command.name
                                     : recording->model.description,
                 buffer_text(&more));
    else
        log_info("attached to %s, which has no process yet%s", targets->selection.title,
                 buffer_text(&more));
}

/* Returns an exit status. */
static int write_results(struct recording *recording)
{
    const struct run_config *config = recording->config;
    SCOPED ARRAY(const char *) written = {0};
    bool is_written = true;

    recording_gather(recording, NULL);
    /* Files come first, as a stream may keep the tracer waiting. */
    for (int is_stream = 0; is_stream <= 1; is_stream++) {
        array_for_each (wanted, &config->outputs) {
            if (sink_is_stream(wanted->output.path) != is_stream)
                continue;
            if (output_write(&wanted->output, recording_profile(recording, wanted),
                             &config->grouping))
                is_written = false;
            else if (strcmp(wanted->output.path, "-") != 0)
                array_push(&written, wanted->output.path);
        }
    }
    if (config->mode != RUN_TOP || config->outputs.count)
        summary_print(recording);
    else
        summary_print_notes(recording);
    advice_print(recording);
    array_for_each (path, &written)
        log_info("wrote %s", *path);
    if (!budgets_check(&config->statistics, reporter_tracker(recording->reporter),
                       &recording->events))
        return EXIT_EXCEEDED;
    return recording_exit_status(recording, is_written);
}

static int record(struct recording *recording, struct serving *serving)
{
    const struct run_config *config = recording->config;
    struct periods periods;
    struct loop_task task = config->every_ns      ? periods_start(&periods, recording)
                            : serving->server.pid ? serving_start(serving, recording)
                                                  : (struct loop_task){0};

    recording->first_resident = recording->targets.is_command ? 0 : growth_resident_now(recording);
    events_start(&recording->events, now_ns());
    announce(recording);
    if (targets_start(&recording->targets, &recording->engine, recording->reporter))
        return EXIT_FAILED;
    if (recording->reporter)
        reporter_start(recording->reporter);

    recording->end = loop_run(recording, task);
    signals_forget_interrupt();
    EVENTS_CALL(&recording->events, before_reading);
    recording->end_ns = now_ns();
    kernel_stop(recording->kernel);
    if (recording->reporter)
        reporter_stop(recording->reporter);
    /* A child whose end is still in the ring would count once more, in its parent's account. No
     * event may be polled now, or it would count time after the end. */
    kernel_drain(recording->kernel, engine_take_record, &recording->engine);
    overhead_read(&recording->model.overhead);
    recording->last_resident = growth_resident_now(recording);

    return config->every_ns      ? periods_finish(&periods)
           : serving->server.pid ? serving_finish(serving)
                                 : write_results(recording);
}

int run_recording(const struct run_config *config)
{
    struct recording recording = {.config = config};
    struct serving serving = {0};
    int status =
        prepare(&recording, &serving) && open_parts(&recording) && attach(&recording)
            ? config->mode == RUN_DUMP ? dump_run(&recording) : record(&recording, &serving)
            : EXIT_FAILED;

    server_stop(&serving.server);
    close_parts(&recording);
    /* This can take long, so all that costs the target or holds its files has gone by now. */
    if (recording.end_ns)
        status =
            targets_exit_status(&recording.targets,
                                recording.end == LOOP_SIGNAL ? INTERRUPTED_COMMAND_PATIENCE_MS : 0)
                ?: status;
    targets_close(&recording.targets);
    return status;
}
