/* The flame graph: one page that needs nothing else. page/page.js describes the data. */
#include "output/format.h"

#include "base/text.h"

#define EMBED_TEXT(name, path)                                                                     \
    __asm__(".pushsection .rodata\n" #name ": .incbin \"" path "\"\n.byte 0\n.popsection");        \
    extern const char name[]

EMBED_TEXT(page_html, "user/output/page/page.html");
EMBED_TEXT(page_css, "user/output/page/page.css");
EMBED_TEXT(page_js, "user/output/page/page.js");
EMBED_TEXT(timeline_js, "user/output/page/timeline.js");

/* Stacks share their prefixes. */
struct node {
    u32 parent; /* its id plus one; 0 at the root */
    u32 function;
    u32 file;
    u32 line;
};

static void add_separator(struct buffer *out)
{
    if (out->data[out->size - 1] != '[')
        buffer_add_byte(out, ',');
}

static void add_numbers(struct buffer *out, const u32 *numbers, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        add_separator(out);
        buffer_printf(out, "%u", numbers[i]);
    }
}

static void add_samples_and_nodes(struct buffer *out, const struct profile *profile)
{
    u32 *unified = profile_unify_functions(profile);
    struct profile_stack stack = {0};
    struct table nodes = {0};

    buffer_add_text(out, ",\n\"samples\":[");
    for (u32 id = 0; id < profile_sample_count(profile); id++) {
        struct profile_sample sample = profile_sample(profile, id);
        u32 leaf = 0;

        profile_expand(profile, &sample, &stack);
        array_for_each (line, &stack.lines) {
            struct node node = {leaf, unified[line->function],
                                profile_function(profile, line->function)->file, line->line};

            leaf = table_intern(&nodes, &node, sizeof(node), NULL) + 1;
        }
        add_numbers(out, (u32[]){leaf, sample.label_set}, 2);
        for (u32 i = 0; i < profile->sample_type_count; i++)
            buffer_printf(out, ",%ld", sample.values[i]);
    }
    buffer_add_text(out, "],\n\"nodes\":[");
    for (u32 id = 0; id < table_count(&nodes); id++)
        add_numbers(out, table_key(&nodes, id, NULL), sizeof(struct node) / sizeof(u32));
    buffer_add_byte(out, ']');
    table_free(&nodes);
    array_free(&stack.lines);
    free(unified);
}

static void add_label_sets(struct buffer *out, const struct profile *profile,
                           const struct grouping *grouping)
{
    buffer_add_text(out, ",\n\"labelSets\":[");
    for (u32 set = 0; set < table_count(&profile->label_sets); set++) {
        size_t count;
        const struct profile_label *labels = profile_labels(profile, set, &count);

        add_separator(out);
        buffer_add_text(out, "{\"labels\":[");
        for (size_t i = 0; i < count; i++)
            buffer_printf(out, "%s[%u,%u,%ld]", i ? "," : "", labels[i].key, labels[i].text,
                          labels[i].number);
        buffer_add_text(out, "],\"groups\":[");
        array_for_each (key, &grouping->keys) {
            char *name = profile_group_name(profile, set, *key);

            add_separator(out);
            text_add_json(out, name);
            free(name);
        }
        buffer_add_text(out, "]}");
    }
    buffer_add_byte(out, ']');
}

static void add_timeline(struct buffer *out, const struct timeline *timeline)
{
    buffer_printf(out, ",\n\"stepNs\":%lu,\"series\":[", timeline->step_ns);
    for (int series = 0; series < SERIES_COUNT; series++) {
        const struct series_values *values = &timeline->series[series];

        if (!values->count)
            continue;
        add_separator(out);
        buffer_printf(out,
                      "{\"name\":\"%s\",\"peak\":%lu,\"peakNs\":%lu,\"last\":%lu,\"highest\":[",
                      series_names[series], values->peak, values->peak_ns, values->last);
        for (size_t step = 0; step < values->count; step++)
            buffer_printf(out, "%s%lu", step ? "," : "", values->highest[step]);
        buffer_add_text(out, "]}");
    }
    buffer_add_byte(out, ']');
}

static void add_data(struct buffer *out, const struct profile *profile,
                     const struct grouping *grouping)
{
    buffer_printf(out, "{\"title\":%u,\"startMs\":%lu,\"durationNs\":%lu,\"defaultType\":%u",
                  profile->title, profile->start_time_ns / 1000000, profile->duration_ns,
                  profile->default_sample_type);
    buffer_add_text(out, ",\"types\":[");
    for (u32 i = 0; i < profile->sample_type_count; i++)
        add_numbers(out, (u32[]){profile->sample_types[i].name, profile->sample_types[i].unit}, 2);
    buffer_add_text(out, "],\"comments\":[");
    add_numbers(out, profile->comments.items, profile->comments.count);
    buffer_add_text(out, "],\n\"strings\":[");
    for (u32 id = 0; id < table_count(&profile->strings); id++) {
        add_separator(out);
        text_add_json(out, profile_string(profile, id));
    }
    buffer_add_text(out, "],\n\"functions\":[");
    for (u32 id = 0; id < table_count(&profile->functions); id++) {
        const struct profile_function *function = profile_function(profile, id);

        add_numbers(out, (u32[]){function->name, function->kind, function->binary}, 3);
    }
    buffer_add_byte(out, ']');
    add_timeline(out, &profile->timeline);
    add_label_sets(out, profile, grouping);
    add_samples_and_nodes(out, profile);
    buffer_add_byte(out, '}');
}

/* Copies the template up to `placeholder`, and returns what follows that. */
static const char *add_until(struct buffer *out, const char *template, const char *placeholder)
{
    const char *found = strstr(template, placeholder);

    buffer_add(out, template, found - template);
    return found + strlen(placeholder);
}

int html_encode(const struct profile *profile, const struct grouping *grouping, struct buffer *out)
{
    const char *rest = add_until(out, page_html, "@STYLE@");

    buffer_add_text(out, page_css);
    rest = add_until(out, rest, "@DATA@");
    add_data(out, profile, grouping);
    rest = add_until(out, rest, "@SCRIPT@");
    buffer_add_text(out, page_js);
    buffer_add_text(out, timeline_js);
    buffer_add_text(out, rest);
    return 0;
}
