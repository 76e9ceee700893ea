#include "cli/report.h"

#include "base/log.h"
#include "base/text.h"
#include "input/input.h"
#include "profile/describe.h"
#include "profile/levels.h"

bool is_standard_stream(const char *path)
{
    return strcmp(path, "-") == 0;
}

const char *report_input_name(const char *path)
{
    return is_standard_stream(path) ? "standard input" : path;
}

static struct input read_input(const char *path)
{
    SCOPED struct buffer bytes = {0};
    struct input input = {0};
    /* This stops just past the limit, which the parser then reports. */
    int error = buffer_read_up_to(&bytes, is_standard_stream(path) ? NULL : path, MAX_INPUT_SIZE);

    if (error)
        input_refuse(&input, "%s; give a pprof or folded file that you may read", strerror(-error));
    /* Folded stacks of a run without samples are an empty file. Nothing else is. */
    else if (bytes.size || format_of_path(path) == format_named("folded"))
        input = input_parse(bytes.data, bytes.size);
    else
        input_refuse(&input, "it is empty; copy or record it again");
    if (input.problem)
        log_error("cannot read %s: %s", report_input_name(path), input.problem);
    else if (input.profile && !profile_sample_count(input.profile))
        log_warning("%s has no samples", report_input_name(path));
    else if (input.lacks_last_newline)
        log_warning("%s ends without a newline; if it was cut short, its last count is too low",
                    report_input_name(path));
    return input;
}

static bool has_only_bare_counts(const struct profile *profile)
{
    return profile->sample_type_count == 1 && !profile_has_rate(profile) &&
           profile_find_sample_type(profile, "samples") == 0;
}

static bool share_fractions(struct combination *sum, struct profile *part)
{
    if (!sum->profile || !has_only_bare_counts(sum->profile) || !has_only_bare_counts(part) ||
        profile_has_fractions(sum->profile, 0) == profile_has_fractions(part, 0))
        return true;
    return (profile_has_fractions(sum->profile, 0) ||
            !__builtin_mul_overflow(sum->totals[0], PROFILE_FRACTIONS, &sum->totals[0])) &&
           profile_allow_fractions(sum->profile) && profile_allow_fractions(part);
}

/* `source` is as for combination_add(). */
static bool add_profile(struct combination *sum, struct profile *part, const char *name,
                        bool is_base, const char *source)
{
    const struct profile *before = sum->profile ?: part;
    SCOPED char *own = profile_list_sample_types(part),
                *earlier = profile_list_sample_types(before);
    u32 most = MAX(part->sample_type_count, before->sample_type_count);
    bool differs_in_rate = !profiles_count_alike(part, before) &&
                           profile_find_sample_type(part, "samples") >= 0 &&
                           profile_find_sample_type(before, "samples") >= 0;
    bool lacks_rate = has_only_bare_counts(part) || has_only_bare_counts(before);
    enum combine_result result =
        share_fractions(sum, part) ? combination_add(sum, part, is_base, source) : SUM_TOO_LARGE;

    if (result == NO_COMMON_TYPE && differs_in_rate && lacks_rate)
        log_error("%s cannot be set beside the files before it, as folded stacks do not say what "
                  "they count or at what rate; compare shares with --base and --normalize, or if "
                  "the rates are the same, convert all to folded first",
                  name);
    else if (result == NO_COMMON_TYPE)
        log_error("%s has %s, and the files before it have %s; give profiles of one event", name,
                  own, earlier);
    else if (result == SUM_TOO_LARGE)
        log_error("with %s the values add up to more than 63 bits hold; give fewer files", name);
    else if (differs_in_rate)
        log_info("%s has another rate than the files before it, so times are kept and counts of "
                 "samples are left out",
                 name);
    else if (sum->profile->sample_type_count < most)
        log_warning("%s has %s, and the files before it have %s; only the sample types that they "
                    "share are kept",
                    name, own, earlier);
    return result == COMBINED;
}

/* A recording of several events names its files out.EVENT.folded. Nothing inside them tells. */
static const char *event_in_name(const char *path)
{
    for (const char *point = text_base_name(path); (point = strchr(point, '.')); point++)
        for (size_t i = 0; i < event_count; i++)
            if (text_starts_with(point + 1, event_list[i]->name) &&
                point[1 + strlen(event_list[i]->name)] == '.')
                return event_list[i]->name;
    return NULL;
}

struct report_reading {
    const struct filter *filter;
    bool is_alone;
    const char *bare_event; /* of the folded files so far, if a name has told it */
};

static bool is_of_the_same_event(struct report_reading *reading, const struct profile *part,
                                 const char *path)
{
    const char *event = has_only_bare_counts(part) ? event_in_name(path) : NULL;

    reading->bare_event = reading->bare_event ?: event;
    if (event && event != reading->bare_event)
        log_error("by their names, %s is of %s and a file before it of %s; give profiles of one "
                  "event",
                  path, event, reading->bare_event);
    return !event || event == reading->bare_event;
}

static void add_note(struct profile *profile, bool applies, const char *text)
{
    if (applies)
        profile_add_comment(profile, text);
}

static bool add_files(struct combination *sum, struct report_reading *reading,
                      const char *const *paths, size_t count)
{
    struct levels levels = {0};
    bool is_added = true;

    for (size_t i = 0; i < count && is_added; i++) {
        struct input input = read_input(paths[i]);
        const char *name = report_input_name(paths[i]);

        if (input.profile)
            filter_apply(reading->filter, input.profile);
        if (input.profile && count > 1)
            levels_take(&levels, input.profile);
        is_added = input.profile && is_of_the_same_event(reading, input.profile, paths[i]) &&
                   add_profile(sum, input.profile, name, false, reading->is_alone ? NULL : name);
        input_free(&input);
    }
    if (is_added && levels_add_to(&levels, sum) != COMBINED) {
        log_error("the values add up to more than 63 bits hold; give fewer files");
        is_added = false;
    }
    if (is_added && sum->profile) {
        add_note(
            sum->profile, levels.has_dropped_some,
            "of a process that is in several files, the last level and the highest peak count");
        add_note(sum->profile, levels.nameless_parts > 1,
                 "these files do not say which process they are of, so their levels are added as "
                 "those of different processes");
    }
    levels_free(&levels);
    return is_added && sum->profile;
}

static bool add_base(struct combination *sum, struct report_reading *reading,
                     const struct report_options *report)
{
    struct combination base = {0};
    bool is_added = add_files(&base, reading, report->bases.items, report->bases.count);

    /* Shares do not depend on the rate. */
    if (is_added && report->normalizes &&
        (has_only_bare_counts(base.profile) || has_only_bare_counts(sum->profile)))
        base.profile->period = sum->profile->period = 0;
    is_added = is_added && add_profile(sum, base.profile, report_input_name(report->bases.items[0]),
                                       true, NULL);
    combination_free(&base);
    if (is_added && report->normalizes && !combination_normalize(sum)) {
        log_error("scaled, the values add up to more than 63 bits hold; leave --normalize out");
        return false;
    }
    return is_added;
}

bool report_inputs_combine(struct combination *sum, const struct report_options *report,
                           const struct filter *filter)
{
    struct report_reading reading = {filter,
                                     .is_alone = report->files.count + report->bases.count == 1};

    if (!add_files(sum, &reading, report->files.items, report->files.count) ||
        (report->bases.count && !add_base(sum, &reading, report)))
        return false;
    add_note(sum->profile,
             !reading.is_alone && has_only_bare_counts(sum->profile) &&
                 (!report->normalizes || report->files.count > 1 || report->bases.count > 1),
             "what these files count, and at what rate, is unknown; the figures hold only if it is "
             "the same in all");

    SCOPED char *filtered = filter_describe(filter, sum->profile);

    add_note(sum->profile, filter->conditions.count, filtered);
    return true;
}
