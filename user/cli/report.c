#include "cli/report.h"

#include "base/log.h"
#include "output/sink.h"
#include "profile/describe.h"
#include "profile/matching.h"
#include "profile/noise.h"

#include <errno.h>
#include <sys/stat.h>

static void add_names(struct buffer *title, const char *const *paths, size_t count)
{
    buffer_add_text(title, report_input_name(paths[0]));
    if (count > 1)
        buffer_printf(title, " and %zu more", count - 1);
}

static void set_title(struct profile *profile, const struct report_options *report)
{
    SCOPED struct buffer title = {0};

    add_names(&title, report->files.items, report->files.count);
    if (report->bases.count) {
        buffer_add_text(&title, " against ");
        add_names(&title, report->bases.items, report->bases.count);
    }
    if (report->normalizes)
        buffer_add_text(&title, ", scaled to the same total");
    profile->title = profile_add_string(profile, buffer_text(&title));
}

static bool choose_sample_type(struct profile *profile, const char *name)
{
    int type = profile_find_sample_type(profile, name);
    SCOPED char *all = profile_list_sample_types(profile);

    if (type < 0)
        log_error("there is no sample type '%s'; give --sample-type the name of one of %s", name,
                  all);
    else
        profile->default_sample_type = profile->folded_sample_type = type;
    return type >= 0;
}

static void warn_of_unknown_labels(const struct profile *profile, const struct grouping *grouping)
{
    array_for_each (key, &grouping->keys) {
        bool is_known = false;

        for (u32 set = 0; set < table_count(&profile->label_sets) && !is_known; set++)
            is_known = profile_find_label(profile, set, *key);
        if (!is_known)
            log_warning("no sample has the label '%s' to group by", *key);
    }
}

static bool is_among(const char *path, const char *const *paths, size_t count)
{
    struct stat status, other;

    if (is_standard_stream(path) || stat(path, &status) || !S_ISREG(status.st_mode))
        return false;
    for (size_t i = 0; i < count; i++)
        if (!stat(paths[i], &other) && other.st_dev == status.st_dev &&
            other.st_ino == status.st_ino)
            return true;
    return false;
}

static bool check_outputs(const struct options *options)
{
    const struct report_options *report = &options->report;

    array_for_each (output, &options->named_outputs) {
        if (is_among(output->path, report->files.items, report->files.count) ||
            is_among(output->path, report->bases.items, report->bases.count)) {
            log_error("%s is also an input, and would be lost; give -o another name", output->path);
            return false;
        }
        if (output_check(output))
            return false;
    }
    return true;
}

static bool combine(struct combination *sum, const struct options *options)
{
    const struct report_options *report = &options->report;

    if (!report_inputs_combine(sum, report, &options->run.filter) ||
        !report_symbols_apply(sum->profile, options))
        return false;
    if (sum->profile->identity != SAME_DEFINITION)
        profile_match(sum->profile);
    set_title(sum->profile, report);
    return !report->sample_type || choose_sample_type(sum->profile, report->sample_type);
}

static bool write_all(const struct profile *profile, const struct options *options)
{
    FILE *summary = stdout;
    bool is_written = true;

    warn_of_unknown_labels(profile, &options->run.grouping);
    array_for_each (output, &options->named_outputs) {
        if (sink_is_standard_output(output->path))
            summary = stderr;
        if (output_write(output, profile, &options->run.grouping))
            is_written = false;
        else if (!is_standard_stream(output->path))
            log_info("wrote %s", output->path);
    }
    report_summary_print(summary, profile);
    if (!fflush(summary) && !ferror(summary))
        return is_written;
    log_error("cannot write the summary: %s; send it elsewhere", strerror(errno));
    return false;
}

/* A recording that has failed, or a filter with a slip in it, must not pass for a fast program. */
static int check_gate(const struct profile *profile, const struct report_options *report)
{
    struct noise sides = noise_of(profile);

    if (!report->has_gate)
        return EXIT_DONE;
    if (sides.total_before && sides.total_after)
        return report_passes_gate(profile, report->gate_percent) ? EXIT_DONE : EXIT_EXCEEDED;
    log_error("%s has no samples, so --fail-above has nothing to compare; record it again",
              sides.total_before ? "the new profile" : "the base");
    return EXIT_FAILED;
}

int report_run(const struct options *options)
{
    struct combination sum = {0};
    bool is_done =
        check_outputs(options) && combine(&sum, options) && write_all(sum.profile, options);
    int status = is_done ? check_gate(sum.profile, &options->report) : EXIT_FAILED;

    combination_free(&sum);
    return status;
}
