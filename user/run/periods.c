#include "run/periods.h"

#include "base/clock.h"
#include "base/log.h"
#include "output/sink.h"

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

int periods_check(const struct options *options)
{
    int error = 0;

    array_for_each (wanted, &options->outputs) {
        struct output output =
            stamped(&wanted->output, clock_ns(CLOCK_REALTIME), options->every_ns);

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
static void delete_old_files(struct periods *periods, const struct options *options)
{
    while (periods->written.count > options->kept_periods * options->outputs.count) {
        char *path = periods->written.items[0];
        int error = sink_remove(path);

        if (error)
            log_warning("cannot delete %s: %s", path, strerror(-error));
        array_keep_if(&periods->written, entry, *entry != path);
        free(path);
    }
}

static bool write_file(struct periods *periods, const struct output *output,
                       const struct profile *profile)
{
    const struct options *options = periods->recording->options;
    struct buffer content = {0};
    bool is_written = !output_encode(output, profile, &options->grouping, &content) &&
                      has_room(periods, output->path, content.size) &&
                      !sink_write(output->path, &content);

    buffer_free(&content);
    if (is_written)
        log_info("wrote %s", output->path);
    if (is_written && options->kept_periods) {
        array_push(&periods->written, alloc_text(output->path));
        delete_old_files(periods, options);
    }
    return is_written;
}

/* A period is named by when it was due to start, so no step of the clock makes two names equal. */
static void write_period(struct periods *periods, const struct results *results)
{
    const struct options *options = results->options;

    array_for_each (wanted, &options->outputs) {
        struct output output =
            stamped(&wanted->output, periods->start_time_ns + periods->index * options->every_ns,
                    options->every_ns);

        periods->unwritten_files += !write_file(periods, &output, results->profiles[wanted->event]);
        free((char *)output.path);
    }
}

static u64 poll_periods(void *context, struct pollfd *wait)
{
    struct periods *periods = context;
    struct recording *recording = periods->recording;
    const struct options *options = recording->options;
    u64 due = (periods->index + 1) * options->every_ns, elapsed = now_ns() - recording->start_ns;

    (void)wait;
    if (options->duration_ns && MAX(due, elapsed) >= options->duration_ns)
        return NS_PER_SECOND;
    if (elapsed < due)
        return due - elapsed;

    struct results results = recording_gather(recording, &periods->earlier_counts);
    u64 unwritten = periods->unwritten_files;

    write_period(periods, &results);
    if (periods->unwritten_files > unwritten && !periods->is_out_of_room)
        log_warning("that period is lost; recording goes on");
    recording_next_period(recording, &results);
    memory_watch_restart_peaks(&recording->collector->memory, recording->period_start_ns);
    periods->index = (recording->period_start_ns - recording->start_ns) / options->every_ns;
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
    struct results results = recording_gather(periods->recording, &periods->earlier_counts);

    write_period(periods, &results);
    recording_print_totals(periods->recording, &results);
    if (periods->unwritten_files)
        log_error("%s file%s could not be written; the lines above say why",
                  units_count(periods->unwritten_files).text,
                  units_plural(periods->unwritten_files));

    int status = results_status(&results, !periods->unwritten_files);

    results_free(&results);
    table_free(&periods->earlier_counts);
    array_for_each (path, &periods->written)
        free(*path);
    array_free(&periods->written);
    return status;
}
