/* The hottest stacks of one line of the live view. */
#include "output/table_rows.h"

#include "profile/describe.h"

#define MAX_STACKS 50

static bool has_number(const struct profile *profile, const struct profile_sample *sample,
                       const char *key, u64 number)
{
    const struct profile_label *label = profile_find_label(profile, sample->label_set, key);

    return label && (u64)label->number == number;
}

/* `context` is the label that the line's context has. */
static bool is_about(const struct profile *profile, const struct profile_sample *sample,
                     const struct table_line *line, const char *context)
{
    if (line->kind == LINE_FUNCTION)
        return profile_stack_has(profile, sample, line->name);
    if (line->kind == LINE_THREAD)
        return has_number(profile, sample, "tid", line->number);
    return has_number(profile, sample, "pid", line->pid) &&
           strcmp(profile_label_text(profile, sample, "context"), context) == 0;
}

struct table_lines stats_table_stacks(const struct profile *profile, const struct table_line *line)
{
    const char *context = line->is_labelled ? line->name : "";
    SCOPED_TABLE struct table sums = TABLE_OF(u64);
    struct table_lines lines = {0};
    struct table_view view = {ORDER_BY_CPU, "", MAX_STACKS, false};
    struct rows rows = {0};
    u64 total = 0;

    profile_for_each_sample (sample, profile) {
        SCOPED char *stack = is_about(profile, &sample, line, context)
                                 ? profile_describe_stack(profile, &sample)
                                 : NULL;

        if (stack) {
            *(u64 *)table_put(&sums, stack, strlen(stack), NULL) +=
                sample.values[profile->default_sample_type];
            total += sample.values[profile->default_sample_type];
        }
    }
    for (u32 id = 0; id < table_count(&sums); id++)
        array_push(&rows.all, {.recent_cpu_ns = *(u64 *)table_value(&sums, id),
                               .name = table_key(&sums, id, NULL)});
    table_lines_add(&lines, LINE_HEADING, "stacks of %s %s: %s of CPU",
                    line->kind == LINE_CONTEXT  ? "the contexts named"
                    : line->kind == LINE_THREAD ? "thread"
                                                : "function",
                    line->name, units_duration(total).text);
    for (size_t i = 0, count = rows_sort(&rows, &view); i < count; i++)
        table_lines_add(&lines, LINE_TEXT, "%5.1f%%  %s",
                        units_percent(rows.all.items[i].recent_cpu_ns, total),
                        rows.all.items[i].name);
    rows_end(&lines, &rows, &view);
    return lines;
}
