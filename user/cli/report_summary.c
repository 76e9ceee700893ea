#include "cli/report.h"

#include "base/text.h"
#include "profile/hottest.h"
#include "profile/describe.h"
#include "profile/noise.h"

#include <stdarg.h>

#define SHOWN_ROWS 15
#define SHOWN_LINES 10
#define SHOWN_LABEL_VALUES 5

struct summary {
    FILE *out;
    const struct profile *profile;
    struct noise noise;
};

static __attribute__((format(printf, 2, 3))) void print(const struct summary *summary,
                                                        const char *format, ...)
{
    SCOPED struct buffer line = {0};
    va_list arguments;

    va_start(arguments, format);
    text_vprintf_printable(&line, format, arguments);
    va_end(arguments);
    fprintf(summary->out, "%s\n", buffer_text(&line));
}

static void print_rest(const struct summary *summary, size_t count, size_t shown)
{
    if (count > shown)
        print(summary, "  and %s more", units_count(count - shown).text);
}

static struct short_text amount(const struct summary *summary, s64 value)
{
    if (!value)
        return (struct short_text){"0"};
    return profile_describe_value(summary->profile, summary->profile->default_sample_type, value);
}

static struct short_text change(const struct summary *summary, s64 before, s64 after)
{
    struct short_text out;

    snprintf(out.text, sizeof(out.text), "%s%s%.29s",
             noise_covers(&summary->noise, before, after) ? "~" : "",
             after > before   ? "+"
             : after < before ? "-"
                              : "",
             amount(summary, labs(after - before)).text);
    return out;
}

static struct short_text relative_change(s64 before, s64 after)
{
    struct short_text out;

    if (!before || !after)
        snprintf(out.text, sizeof(out.text), "%s", before ? "gone" : after ? "new" : "same");
    else
        snprintf(out.text, sizeof(out.text), "%+.1f%%",
                 100.0 * (double)(after - before) / (double)before);
    return out;
}

static const char *heading_of(enum rank_by by)
{
    if (by == RANK_BY_USER)
        return "script function, or else the allocator's caller";
    return by == RANK_BY_LEAF ? "function" : "script function, with the native code it calls";
}

static void print_functions(const struct summary *summary, enum rank_by by)
{
    const struct profile *profile = summary->profile;
    SCOPED struct ranking ranking;
    size_t count = 0;

    profile_rank_functions(profile, profile->default_sample_type, by, &ranking);
    array_for_each (share, &ranking.shares) {
        if (!share->self || ++count > SHOWN_ROWS)
            continue;

        SCOPED char *function = profile_describe_function(profile, share->function);

        if (count == 1)
            fprintf(summary->out, "\n%19s %19s  %s\n", "self", "total", heading_of(by));
        print(summary, "%12s %5.1f%% %12s %5.1f%%  %s", amount(summary, share->self).text,
              units_percent(share->self, ranking.total), amount(summary, share->total).text,
              units_percent(share->total, ranking.total), function);
    }
    print_rest(summary, count, SHOWN_ROWS);
}

static void print_lines(const struct summary *summary, enum rank_by by)
{
    const struct profile *profile = summary->profile;
    SCOPED struct line_shares lines;

    profile_rank_lines(profile, profile->default_sample_type, by, ALL_SAMPLES, &lines);
    for (size_t i = 0; i < MIN(lines.all.count, SHOWN_LINES); i++) {
        const struct line_share *share = &lines.all.items[i];
        SCOPED char *line = profile_describe_line(profile, share->line);

        if (i == 0)
            fprintf(summary->out, "\n%19s  line\n", "self");
        print(summary, "%12s %5.1f%%  %s", amount(summary, share->value).text,
              units_percent(share->value, lines.total), line);
    }
    print_rest(summary, lines.all.count, SHOWN_LINES);
}

static void print_changes(const struct summary *summary, enum rank_by by)
{
    const struct profile *profile = summary->profile;
    SCOPED struct changes changes;
    size_t count = 0;

    profile_rank_changes(profile, profile->default_sample_type, by, &changes);
    array_for_each (row, &changes.shares) {
        bool is_script = profile_function(profile, row->after.function)->kind == FUNCTION_SCRIPT;

        if ((by == RANK_BY_SCRIPT && !is_script) || ++count > SHOWN_ROWS)
            continue;

        SCOPED char *function = profile_describe_function(profile, row->after.function);

        if (count == 1)
            fprintf(summary->out, "\n%12s %12s %21s %13s  %s\n", "self before", "after", "change",
                    "total change", heading_of(by));
        print(summary, "%12s %12s %12s %8s %13s  %s", amount(summary, row->before.self).text,
              amount(summary, row->after.self).text,
              change(summary, row->before.self, row->after.self).text,
              relative_change(row->before.self, row->after.self).text,
              change(summary, row->before.total, row->after.total).text, function);
    }
    print_rest(summary, count, SHOWN_ROWS);
    if (!count && by != RANK_BY_SCRIPT)
        fputs("\nno function changed\n", summary->out);
}

static void print_label(const struct summary *summary, const char *key, s64 total)
{
    const struct profile *profile = summary->profile;
    SCOPED struct label_shares shares;

    profile_share_by_label(profile, key, profile->default_sample_type, &shares);
    if (shares.all.count > 1) {
        fputc('\n', summary->out);
        print(summary, "%19s  %s", "total", key);
        for (size_t i = 0; i < MIN(shares.all.count, SHOWN_LABEL_VALUES); i++)
            print(summary, "%12s %5.1f%%  %s", amount(summary, shares.all.items[i].value).text,
                  units_percent(shares.all.items[i].value, total),
                  profile_string(profile, shares.all.items[i].text));
        print_rest(summary, shares.all.count, SHOWN_LABEL_VALUES);
    }
}

static void print_labels(const struct summary *summary, s64 total)
{
    const struct profile *profile = summary->profile;
    SCOPED_TABLE struct table keys = {0};

    for (u32 set = 0; set < table_count(&profile->label_sets); set++) {
        size_t count;
        const struct profile_label *labels = profile_labels(profile, set, &count);

        for (size_t i = 0; i < count; i++)
            if (labels[i].text)
                table_intern(&keys, &labels[i].key, sizeof(u32), NULL);
    }
    for (u32 id = 0; id < MIN(table_count(&keys), SHOWN_ROWS); id++)
        print_label(summary, profile_string(profile, table_u32_key(&keys, id)), total);
    print_rest(summary, table_count(&keys), SHOWN_ROWS);
}

void report_summary_print(FILE *out, const struct profile *profile)
{
    void (*print_table)(const struct summary *, enum rank_by) =
        profile->is_comparison ? print_changes : print_functions;
    const struct profile_sample_type *shown = &profile->sample_types[profile->default_sample_type];
    const char *type = profile_string(profile, shown->name);
    bool is_memory = strcmp(profile_string(profile, shown->unit), "bytes") == 0;
    struct summary summary = {out, profile, noise_of(profile)};
    s64 before = summary.noise.total_before, after = summary.noise.total_after;

    print(&summary, "%s", profile_string(profile, profile->title));
    if (profile->is_comparison)
        print(&summary, "%s: %s before, %s after, %s (%s)", type, amount(&summary, before).text,
              amount(&summary, after).text, change(&summary, before, after).text,
              relative_change(before, after).text);
    else
        print(&summary, "%s: %s%s%s", type, amount(&summary, after).text,
              profile->duration_ns ? " in " : "",
              profile->duration_ns ? units_duration(profile->duration_ns).text : "");
    if (!is_memory && profile_has_kind(profile, FUNCTION_SCRIPT) &&
        profile_has_kind(profile, FUNCTION_NATIVE))
        print_table(&summary, RANK_BY_SCRIPT);
    print_table(&summary, is_memory ? RANK_BY_USER : RANK_BY_LEAF);
    if (!profile->is_comparison) {
        print_lines(&summary, is_memory ? RANK_BY_USER : RANK_BY_SCRIPT_OR_LEAF);
        print_labels(&summary, after);
    } else if (summary.noise.unit > 0) {
        fputs("\n~ marks a change that is within sampling noise\n", out);
    }
    if (profile->comments.count)
        fputc('\n', out);
    for (size_t i = 0; i < MIN(profile->comments.count, SHOWN_ROWS); i++)
        print(&summary, "note: %s", profile_string(profile, profile->comments.items[i]));
    print_rest(&summary, profile->comments.count, SHOWN_ROWS);
}
