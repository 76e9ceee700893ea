#include "cli/record.h"

#include "base/clock.h"
#include "base/log.h"
#include "cli/loop.h"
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
    int signal_fd;
    u64 start_time_ns;
    u64 duration_ns;
};

/* Each CPU takes two descriptors. */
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
    struct kernel_options kernel_options = {.frequency = options->frequency,
                                            .walk_scripts = options->frames != FRAMES_NATIVE};

    if (targets_open(&recording->targets, options) || !kernel_is_supported())
        return false;
    array_for_each (output, &options->outputs)
        if (output_check(output))
            return false;
    raise_descriptor_limit();
    if ((recording->signal_fd = loop_catch_signals()) < 0 ||
        !(recording->kernel = kernel_open(&kernel_options)))
        return false;
    recording->collector = collector_new(recording->kernel, options->frames);
    return !targets_follow(&recording->targets, recording->collector) &&
           !kernel_start_ticks(recording->kernel);
}

static void announce(const struct recording *recording)
{
    const struct targets *targets = &recording->targets;
    size_t others = targets->processes.count - 1;
    struct buffer more = {0};

    if (others)
        buffer_printf(&more, " and %zu more", others);
    log_info("attached to %d (%s)%s at %u Hz", targets->processes.items[0].pid,
             targets->is_command ? targets->command.name
                                 : collector_description(recording->collector),
             buffer_text(&more), recording->options->frequency);
    buffer_free(&more);
}

static bool write_results(struct recording *recording)
{
    const struct options *options = recording->options;
    u64 period_ns = NS_PER_SECOND / options->frequency;
    struct totals totals;
    bool is_written = true;

    collector_finish(recording->collector, &totals);
    log_progress("naming frames");

    struct profile *profile = collector_cpu_profile(recording->collector, period_ns);
    ARRAY(const char *) written = {0};

    profile->start_time_ns = recording->start_time_ns;
    profile->duration_ns = recording->duration_ns;
    summary_note_faults(profile, &totals, options->frequency);
    array_for_each (output, &options->outputs) {
        if (output_write(output, profile, &options->grouping))
            is_written = false;
        else if (strcmp(output->path, "-") != 0)
            array_push(&written, output->path);
    }
    summary_print(profile, &totals);
    summary_print_cost(&totals, period_ns);
    array_for_each (path, &written)
        log_info("wrote %s", *path);
    array_free(&written);
    array_free(&totals.threads);
    profile_free(profile);
    return is_written;
}

static int record(struct recording *recording)
{
    u64 start = now_ns();

    recording->start_time_ns = clock_ns(CLOCK_REALTIME);
    announce(recording);
    if (targets_start(&recording->targets))
        return EXIT_FAILED;

    enum loop_end end = loop_run(&recording->targets, recording->kernel, recording->collector,
                                 recording->signal_fd, recording->options->duration_ns);

    recording->duration_ns = now_ns() - start;
    kernel_stop(recording->kernel);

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

    collector_free(recording.collector);
    kernel_close(recording.kernel);
    targets_close(&recording.targets);
    return status;
}
