#include "cli/report.h"

#include "base/log.h"
#include "base/text.h"
#include "cli/report_summary.h"
#include "input/input.h"
#include "output/sink.h"
#include "profile/combine.h"
#include "profile/describe.h"

#include <errno.h>
#include <sys/stat.h>

static bool is_standard_stream(const char *path)
{
    return strcmp(path, "-") == 0;
}

static const char *name_of(const char *path)
{
    return is_standard_stream(path) ? "standard input" : path;
}

/* Stops just past the limit, which the parser then reports. */
static bool read_bytes(const char *path, struct buffer *bytes)
{
    FILE *file = is_standard_stream(path) ? stdin : fopen(path, "re");
    char chunk[1 << 16];

    for (size_t size = 1; file && size && bytes->size <= MAX_INPUT_SIZE;) {
        size = fread(chunk, 1, sizeof(chunk), file);
        buffer_add(bytes, chunk, size);
    }

    bool is_read = file && !ferror(file);

    if (!is_read)
        log_error("cannot read %s: %s; give a pprof or folded file that you may read",
                  name_of(path), strerror(errno));
    if (file && file != stdin)
        fclose(file);
    return is_read;
}

static struct input read_input(const char *path)
{
    struct buffer bytes = {0};
    struct input input = {0};

    if (read_bytes(path, &bytes)) {
        /* Folded stacks of a run without samples are an empty file. Nothing else is. */
        if (bytes.size || format_of_path(path) == format_named("folded"))
            input = input_parse(bytes.data, bytes.size);
        else
            input_refuse(&input, "it is empty; copy or record it again");
    }
    if (input.problem)
        log_error("cannot read %s: %s", name_of(path), input.problem);
    else if (input.profile && !profile_sample_count(input.profile))
        log_warning("%s has no samples", name_of(path));
    else if (input.lacks_last_newline)
        log_warning("%s ends without a newline; if it was cut short, its last count is too low",
                    name_of(path));
    buffer_free(&bytes);
    return input;
}

static bool add_profile(struct combination *sum, const struct profile *part, const char *name,
                        bool is_base, bool is_alone)
{
    char *own = profile_list_sample_types(part);
    char *earlier = profile_list_sample_types(sum->profile ?: part);
    u32 most = MAX(part->sample_type_count, sum->profile ? sum->profile->sample_type_count : 0);
    enum combine_result result = combination_add(sum, part, is_base, is_alone ? NULL : name);

    if (result == NO_COMMON_TYPE)
        log_error("%s has %s, and the files before it have %s; give profiles of one event", name,
                  own, earlier);
    else if (result == SUM_TOO_LARGE)
        log_error("with %s the values add up to more than 63 bits hold; give fewer files", name);
    else if (sum->profile->sample_type_count < most)
        log_warning("%s has %s, and the files before it have %s; only the sample types that they "
                    "share are kept",
                    name, own, earlier);
    free(own);
    free(earlier);
    return result == COMBINED;
}

static bool add_files(struct combination *sum, const char *const *paths, size_t count, bool is_base,
                      bool is_alone)
{
    bool is_added = true;

    for (size_t i = 0; i < count && is_added; i++) {
        struct input input = read_input(paths[i]);

        is_added =
            input.profile && add_profile(sum, input.profile, name_of(paths[i]), is_base, is_alone);
        input_free(&input);
    }
    return is_added && sum->profile;
}

static void add_names(struct buffer *title, const char *const *paths, size_t count)
{
    buffer_add_text(title, name_of(paths[0]));
    if (count > 1)
        buffer_printf(title, " and %zu more", count - 1);
}

static void set_title(struct profile *profile, const struct report_options *report)
{
    struct buffer title = {0};

    add_names(&title, report->files.items, report->files.count);
    if (report->bases.count) {
        buffer_add_text(&title, " against ");
        add_names(&title, report->bases.items, report->bases.count);
    }
    if (report->normalizes)
        buffer_add_text(&title, ", scaled to the same total");
    profile->title = profile_add_string(profile, buffer_text(&title));
    buffer_free(&title);
}

static bool choose_sample_type(struct profile *profile, const char *name)
{
    int type = profile_find_sample_type(profile, name);
    char *all = profile_list_sample_types(profile);

    if (type < 0)
        log_error("there is no sample type '%s'; give --sample-type the name of one of %s", name,
                  all);
    else
        profile->default_sample_type = profile->folded_sample_type = type;
    free(all);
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

static bool combine(struct combination *sum, const struct report_options *report)
{
    bool is_alone = report->files.count + report->bases.count == 1;

    if (!add_files(sum, report->files.items, report->files.count, false, is_alone) ||
        !add_files(sum, report->bases.items, report->bases.count, true, is_alone))
        return false;
    if (report->normalizes && !combination_normalize(sum)) {
        log_error("scaled, the values add up to more than 63 bits hold; leave --normalize out");
        return false;
    }
    set_title(sum->profile, report);
    return !report->sample_type || choose_sample_type(sum->profile, report->sample_type);
}

static bool write_all(const struct profile *profile, const struct options *options)
{
    FILE *summary = stdout;
    bool is_written = true;

    warn_of_unknown_labels(profile, &options->grouping);
    array_for_each (output, &options->named_outputs) {
        if (sink_is_standard_output(output->path))
            summary = stderr;
        if (output_write(output, profile, &options->grouping))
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

int report_run(const struct options *options)
{
    struct combination sum = {0};
    bool is_done = check_outputs(options) && combine(&sum, &options->report) &&
                   write_all(sum.profile, options);

    combination_free(&sum);
    return is_done ? EXIT_DONE : EXIT_FAILED;
}
