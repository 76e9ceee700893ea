#include "run/periods.h"

#include "base/clock.h"
#include "base/log.h"
#include "output/sink.h"
#include "run/summary.h"

#include <errno.h>

/* out.pb.gz becomes out.20260131T120000Z.pb.gz. In UTC, where no hour comes twice. */
static struct output stamped(const struct output *output, u64 time_ns, u64 every_ns)
{
    time_t seconds = (time_t)(time_ns / NS_PER_SECOND);
    char stamp[32];
    size_t length = strftime(stamp, sizeof(stamp), "%Y%m%dT%H%M%SZ", gmtime(&seconds));

    if (every_ns % NS_PER_SECOND)
        snprintf(stamp + length - 1, sizeof(stamp) - length, ".%03lluZ",
                 time_ns % NS_PER_SECOND / NS_PER_MS);
    return (struct output){format_tagged_path(output->path, stamp), output->format};
}

int periods_check(const struct run_config *config)
{
    int error = 0;

    array_for_each (wanted, &config->outputs) {
        struct output output = stamped(&wanted->output, clock_ns(CLOCK_REALTIME), config->every_ns);

        if (!error && sink_is_stream(wanted->output.path)) {
            log_error("--every writes a file for each period, and %s is a stream; give -o a file",
                      wanted->output.path);
            error = -EINVAL;
        }
        error = error ?: output_check(&output);
        free((char *)output.path);
    }
    return error;
}

static bool has_room(struct periods *periods, const char *path, size_t size)
{
    u64 kept;
    bool fits = sink_has_room(path, size, &kept);

    if (!fits && !periods->is_out_of_room)
        log_warning("the disk of %s is nearly full, and its last %s are left to others. No period "
                    "is written until there is room; free some, or bound the files with --keep",
                    path, units_size(kept).text);
    periods->is_out_of_room = !fits;
    return fits;
}

/* Only files that this run has written are ever deleted. */
static void keep_file(struct periods *periods, const struct output *series, const char *path)
{
    char *oldest = NULL;
    u64 count = 0;

    array_push(&periods->written, {series, alloc_text(path)});
    array_for_each (file, &periods->written)
        if (file->series == series && !count++)
            oldest = file->path;
    if (count <= periods->recording->config->kept_periods)
        return;

    int error = sink_remove(oldest);

    if (error)
        log_warning("cannot delete %s: %s", oldest, strerror(-error));
    array_keep_if(&periods->written, file, file->path != oldest);
    free(oldest);
}

static bool write_file(struct periods *periods, const struct output *output,
                       const struct profile *profile)
{
    const struct run_config *config = periods->recording->config;
    SCOPED struct buffer content = {0};
    bool is_written = !output_encode(output, profile, &config->grouping, &content) &&
                      has_room(periods, output->path, content.size) &&
                      !sink_write(output->path, &content);

    if (is_written)
        log_info("wrote %s", output->path);
    return is_written;
}

/* A period is named by when it was due to start, so no step of the clock makes two names equal. */
static void write_period(struct periods *periods)
{
    const struct run_config *config = periods->recording->config;

    array_for_each (wanted, &config->outputs) {
        struct output output =
            stamped(&wanted->output, periods->start_time_ns + periods->index * config->every_ns,
                    config->every_ns);

        if (!write_file(periods, &output, recording_profile(periods->recording, wanted)))
            periods->unwritten_files++;
        else if (config->kept_periods)
            keep_file(periods, &wanted->output, output.path);
        free((char *)output.path);
    }
}

static u64 poll_periods(void *context, struct pollfd *wait)
{
    struct periods *periods = context;
    struct recording *recording = periods->recording;
    const struct run_config *config = recording->config;
    u64 due = (periods->index + 1) * config->every_ns,
        elapsed = now_ns() - recording->events.start_ns;

    (void)wait;
    if (config->duration_ns && MAX(due, elapsed) >= config->duration_ns)
        return NS_PER_SECOND;
    if (elapsed < due)
        return due - elapsed;

    u64 unwritten = periods->unwritten_files;

    recording_gather(recording, &periods->earlier_counts);
    write_period(periods);
    if (periods->unwritten_files > unwritten && !periods->is_out_of_room)
        log_warning("that period is lost; recording goes on");
    recording_next_period(recording);
    periods->index =
        (recording->events.period.start_ns - recording->events.start_ns) / config->every_ns;
    return 0;
}

struct loop_task periods_start(struct periods *periods, struct recording *recording)
{
    *periods = (struct periods){.recording = recording,
                                .start_time_ns = clock_ns(CLOCK_REALTIME),
                                .earlier_counts = TABLE_OF(u64)};
    return (struct loop_task){poll_periods, periods};
}

int periods_finish(struct periods *periods)
{
    recording_gather(periods->recording, &periods->earlier_counts);
    write_period(periods);
    summary_print_totals(periods->recording);
    if (periods->unwritten_files)
        log_error("%s file%s could not be written; the lines above say why",
                  units_count(periods->unwritten_files).text,
                  units_plural(periods->unwritten_files));
    table_free(&periods->earlier_counts);
    array_for_each (file, &periods->written)
        free(file->path);
    array_free(&periods->written);
    return recording_exit_status(periods->recording, !periods->unwritten_files);
}
