/* The flame graph: one page that needs nothing else. page/model.js describes the data. */
#include "output/format.h"

#include "base/text.h"
#include "profile/noise.h"
#include "profile/prefixes.h"
#include "profile/shown.h"

#define EMBED_TEXT(name, path)                                                                     \
    __asm__(".pushsection .rodata\n" #name ": .incbin \"" path "\"\n.byte 0\n.popsection");        \
    extern __attribute__((visibility("hidden"))) const char name[]

EMBED_TEXT(page_html, "user/output/page/page.html");
EMBED_TEXT(page_css, "user/output/page/page.css");
EMBED_TEXT(model_js, "user/output/page/model.js");
EMBED_TEXT(selection_js, "user/output/page/selection.js");
EMBED_TEXT(strip_js, "user/output/page/strip.js");
EMBED_TEXT(text_js, "user/output/page/text.js");
EMBED_TEXT(graph_js, "user/output/page/graph.js");
EMBED_TEXT(table_js, "user/output/page/table.js");
EMBED_TEXT(timeline_js, "user/output/page/timeline.js");
EMBED_TEXT(controls_js, "user/output/page/controls.js");
EMBED_TEXT(live_js, "user/output/page/live.js");

static void add_separator(struct buffer *out)
{
    if (out->data[out->size - 1] != '[')
        buffer_add_byte(out, ',');
}

static void add_numbers(struct buffer *out, const u32 *numbers, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        add_separator(out);
        buffer_add_number(out, numbers[i]);
    }
}

/* Stacks share their beginnings: a sample names an earlier one, and lists only what it adds. */
static void add_samples_and_frames(struct buffer *out, struct shown *shown)
{
    const struct profile *profile = shown->profile;
    SCOPED_TABLE struct table frames = {0};
    SCOPED ARRAY(u32) stack = {0};
    struct prefixes tree = {0};

    buffer_add_text(out, ",\n\"samples\":[");
    profile_for_each_sample (sample, profile) {
        stack.count = 0;
        shown_load(shown, &sample);
        array_for_each (frame, &shown->stack)
            array_push(&stack, table_intern(&frames, frame, sizeof(*frame), NULL));

        const struct branch *branch = prefixes_add(&tree, stack.items, stack.count);

        add_numbers(out,
                    (u32[]){sample.label_set, branch->shared ? branch->parent : 0, branch->shared,
                            branch->count},
                    4);
        for (u32 i = 0; i < profile->sample_type_count; i++)
            buffer_printf(out, ",%ld", sample.values[i]);
        if (branch->count)
            add_numbers(out, stack.items + branch->shared, branch->count);
    }
    prefixes_free(&tree);
    buffer_add_text(out, "],\n\"frames\":[");
    for (u32 id = 0; id < table_count(&frames); id++)
        add_numbers(out, table_key(&frames, id, NULL), sizeof(struct shown_frame) / sizeof(u32));
    buffer_add_byte(out, ']');
}

static void add_functions(struct buffer *out, const struct shown *shown)
{
    buffer_add_text(out, ",\n\"functions\":[");
    for (u32 id = 0; id < table_count(&shown->profile->functions); id++) {
        const struct profile_function *function = profile_function(shown->profile, id);

        add_numbers(out,
                    (u32[]){function->name, function->kind, function->binary, function->file,
                            function->first_line},
                    5);
    }
    buffer_printf(out, "],\"groupDepth\":%zu,\"groups\":[", shown->grouping->keys.count);
    for (u32 id = 0; id < table_count(&shown->groups); id++) {
        add_separator(out);
        text_add_json(out, table_key(&shown->groups, id, NULL));
    }
    buffer_add_byte(out, ']');
}

static void add_label_sets(struct buffer *out, const struct profile *profile)
{
    buffer_add_text(out, ",\n\"labelSets\":[");
    for (u32 set = 0; set < table_count(&profile->label_sets); set++) {
        size_t count;
        const struct profile_label *labels = profile_labels(profile, set, &count);

        add_separator(out);
        buffer_add_byte(out, '[');
        for (size_t i = 0; i < count; i++)
            buffer_printf(out, "%s[%u,%u,\"%ld\"]", i ? "," : "", labels[i].key, labels[i].text,
                          labels[i].number);
        buffer_add_byte(out, ']');
    }
    buffer_printf(out, "],\"baseLabel\":%s",
                  profile->is_comparison ? "\"" PROFILE_BASE_LABEL "\"" : "null");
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

static void add_moments(struct buffer *out, const struct profile *profile)
{
    u64 last = 0;

    buffer_printf(out, ",\n\"period\":%lu,\"moments\":[", profile->period);
    array_for_each (moment, &profile->moments.all) {
        if (profile->moments.are_calls)
            break;
        add_separator(out);
        buffer_printf(out, "%lu,%lu,%u", moment->start_ns / 1000 - last, moment->ns, moment->what);
        last = moment->start_ns / 1000;
    }
    buffer_add_byte(out, ']');
}

static void add_noise(struct buffer *out, const struct profile *profile)
{
    buffer_printf(out, ",\n\"noiseDeviations\":%d,\"noiseUnits\":[", NOISE_DEVIATIONS);
    for (u32 type = 0; type < profile->sample_type_count; type++)
        buffer_printf(out, "%s%.0f", type ? "," : "", noise_unit(profile, type));
    buffer_add_byte(out, ']');
}

static void add_data(struct buffer *out, const struct profile *profile,
                     const struct grouping *grouping)
{
    struct grouping by_labels = *grouping;
    struct shown shown = shown_new(profile, &by_labels);

    by_labels.splits_lines = false; /* the page has lines of its own */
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
    buffer_add_byte(out, ']');
    add_timeline(out, &profile->timeline);
    add_moments(out, profile);
    add_noise(out, profile);
    add_label_sets(out, profile);
    add_samples_and_frames(out, &shown);
    add_functions(out, &shown);
    buffer_add_byte(out, '}');
    shown_free(&shown);
}

/* Copies the template up to `placeholder`, and returns what follows that. */
static const char *add_until(struct buffer *out, const char *template, const char *placeholder)
{
    const char *found = strstr(template, placeholder);

    buffer_add(out, template, found - template);
    return found + strlen(placeholder);
}

static int encode(const struct profile *profile, const struct grouping *grouping,
                  const char *last_script, struct buffer *out)
{
    const char *scripts[] = {model_js, selection_js, text_js,     graph_js,   table_js,
                             strip_js, timeline_js,  controls_js, last_script};
    const char *rest = add_until(out, page_html, "@CONNECT@");

    buffer_add_text(out, *last_script ? "'self'" : "'none'");
    rest = add_until(out, rest, "@STYLE@");
    buffer_add_text(out, page_css);
    rest = add_until(out, rest, "@DATA@");
    add_data(out, profile, grouping);
    rest = add_until(out, rest, "@SCRIPT@");
    for (size_t i = 0; i < COUNT_OF(scripts); i++)
        buffer_add_text(out, scripts[i]);
    buffer_add_text(out, rest);
    return 0;
}

int html_encode(const struct profile *profile, const struct grouping *grouping, struct buffer *out)
{
    return encode(profile, grouping, "", out);
}

int html_encode_live(const struct profile *profile, const struct grouping *grouping,
                     const struct served_events *events, struct buffer *out)
{
    SCOPED struct buffer script = {0};

    buffer_printf(&script, "const served = { shown: \"%s\", events: [",
                  events->names[events->shown]);
    for (u32 i = 0; i < events->count; i++)
        if (events->is_recorded[i])
            buffer_printf(&script, "\"%s\",", events->names[i]);
    buffer_printf(&script, "] };\n%s", live_js);
    return encode(profile, grouping, buffer_text(&script), out);
}
