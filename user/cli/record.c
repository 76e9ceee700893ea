#include "cli/record.h"

#include "base/clock.h"
#include "base/log.h"
#include "cli/heap_objects.h"
#include "cli/loop.h"
#include "cli/notes.h"
#include "cli/summary.h"
#include "kernel/support.h"

#include <sys/resource.h>

/* Ctrl-C reaches a command too, and it needs a moment to end. */
#define INTERRUPTED_COMMAND_PATIENCE_MS 1000

struct recording {
    const struct options *options;
    struct targets targets;
    struct kernel *kernel;
    struct collector *collector;
    struct prober *prober; /* null without probes */
    int signal_fd;
    u64 start_time_ns;
    u64 duration_ns;
};

/* Each CPU and each probe takes two descriptors. */
static void raise_descriptor_limit(void)
{
    struct rlimit limit;

    if (getrlimit(RLIMIT_NOFILE, &limit))
        return;
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);
}

static bool attach(struct recording *recording)
{
    const struct options *options = recording->options;
    struct kernel_options kernel_options = {
        .frequency = options->frequency,
        .expects_new_files = options->command != NULL,
        .features =
            {
                .heap_sample = options->heap_sample,
                .script_frames = options->frames != FRAMES_NATIVE,
                .has_probes = options->probes.sections.count > 0,
                .count_calls = options->events[EVENT_CALLS],
                .capture_at_calls = spec_has(&options->probes, SECTION_FUNCTION),
                .heap = options->events[EVENT_HEAP],
                .rss = options->events[EVENT_RSS],
                .vmem = options->events[EVENT_VMEM],
            },
    };

    if (targets_open(&recording->targets, options) || !kernel_is_supported())
        return false;
    array_for_each (output, &options->outputs)
        if (output_check(&output->output))
            return false;
    raise_descriptor_limit();
    if ((recording->signal_fd = loop_catch_signals()) < 0 ||
        !(recording->kernel = kernel_open(&kernel_options)))
        return false;
    recording->collector =
        collector_new(recording->kernel, &kernel_options.features, options->frames);
    if (kernel_options.features.has_probes &&
        !(recording->prober = prober_new(&options->probes, &recording->collector->processes,
                                         &recording->collector->functions, options->max_overhead)))
        return false;
    if (targets_follow(&recording->targets, recording->collector, recording->prober) ||
        (options->heap_objects &&
         !heap_objects_prepare(&recording->targets, &recording->collector->processes)) ||
        (options->events[EVENT_CPU] && kernel_start_ticks(recording->kernel)))
        return false;
    if (recording->prober)
        prober_start(recording->prober);
    return true;
}

static void announce(const struct recording *recording)
{
    const struct targets *targets = &recording->targets;
    size_t others = targets->processes.count - 1;
    struct buffer more = {0};

    if (others)
        buffer_printf(&more, " and %zu more", others);
    if (recording->options->events[EVENT_CPU])
        buffer_printf(&more, " at %u Hz", recording->options->frequency);
    log_info("attached to %d (%s)%s", targets->processes.items[0].pid,
             targets->is_command ? targets->command.name : recording->collector->description,
             buffer_text(&more));
    buffer_free(&more);
}

static void gather(struct recording *recording, struct results *results)
{
    const struct options *options = recording->options;
    struct collector *collector = recording->collector;

    if (recording->prober)
        prober_finish(recording->prober, &results->probes);
    collector_finish(collector, notes_frees_were_watched(results));
    if (options->events[EVENT_CALLS])
        calls_collect(collector, &results->calls);
    log_progress("naming frames");
    for (int event = 0; event < EVENT_COUNT; event++) {
        if (!options->events[event])
            continue;

        struct profile *profile =
            event_profile(collector, event, NS_PER_SECOND / options->frequency);

        profile->start_time_ns = recording->start_time_ns;
        profile->duration_ns = recording->duration_ns;
        results->profiles[event] = profile;
    }
    notes_gather(results);
}

static bool write_results(struct recording *recording)
{
    const struct options *options = recording->options;
    struct results results = {.options = options,
                              .collector = recording->collector,
                              .duration_ns = recording->duration_ns};
    ARRAY(const char *) written = {0};
    bool is_written = true;

    gather(recording, &results);
    array_for_each (wanted, &options->outputs) {
        if (output_write(&wanted->output, results.profiles[wanted->event], &options->grouping))
            is_written = false;
        else if (strcmp(wanted->output.path, "-") != 0)
            array_push(&written, wanted->output.path);
    }
    summary_print(&results);
    array_for_each (path, &written)
        log_info("wrote %s", *path);
    array_free(&written);
    results_free(&results);
    return is_written && !results.probes.has_failed;
}

static int record(struct recording *recording)
{
    u64 start = now_ns();

    recording->start_time_ns = clock_ns(CLOCK_REALTIME);
    recording->collector->memory.vmem.start_time = start;
    announce(recording);
    if (targets_start(&recording->targets))
        return EXIT_FAILED;

    enum loop_end end = loop_run(&recording->targets, recording->collector, recording->prober,
                                 recording->signal_fd, recording->options->duration_ns);

    recording->duration_ns = now_ns() - start;
    kernel_stop(recording->kernel);
    if (end == LOOP_TARGETS_ENDED)
        collector_drain(recording->collector);

    bool is_written = write_results(recording);
    int status = targets_exit_status(&recording->targets,
                                     end == LOOP_SIGNAL ? INTERRUPTED_COMMAND_PATIENCE_MS : 0);

    if (status)
        return status;
    return is_written ? EXIT_DONE : EXIT_FAILED;
}

int record_run(const struct options *options)
{
    struct recording recording = {.options = options};
    int status = attach(&recording) ? record(&recording) : EXIT_FAILED;

    prober_free(recording.prober);
    collector_free(recording.collector);
    kernel_close(recording.kernel);
    targets_close(&recording.targets);
    return status;
}
