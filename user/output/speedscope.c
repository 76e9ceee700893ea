/* speedscope's own format: a profile for each sample type, and in a comparison for each side. */
#include "output/format.h"

#include "base/text.h"
#include "profile/describe.h"
#include "profile/shown.h"

struct encoder {
    struct shown shown;
    struct table frames; /* the functions in use */
    struct buffer *out;
};

static void add_stack(struct encoder *encoder, const struct profile_sample *sample)
{
    shown_load(&encoder->shown, sample);
    buffer_add_byte(encoder->out, '[');
    array_for_each (frame, &encoder->shown.stack)
        buffer_printf(encoder->out, "%s%u", frame == encoder->shown.stack.items ? "" : ",",
                      table_intern(&encoder->frames, &frame->function, sizeof(u32), NULL));
    buffer_add_byte(encoder->out, ']');
}

static void add_profile(struct encoder *encoder, u32 type, bool of_base)
{
    const struct profile *profile = encoder->shown.profile;
    const char *unit = profile_string(profile, profile->sample_types[type].unit);
    SCOPED char *name =
        alloc_printf("%s%s", profile_string(profile, profile->sample_types[type].name),
                     of_base ? " (base)" : "");
    struct buffer *out = encoder->out, weights = {0};
    s64 total = 0;

    buffer_add_text(out, "{\"type\":\"sampled\",\"name\":");
    text_add_json(out, name);
    buffer_printf(out, ",\"unit\":\"%s\",\"samples\":[",
                  strcmp(unit, "nanoseconds") == 0 || strcmp(unit, "bytes") == 0 ? unit : "none");
    profile_for_each_sample (sample, profile) {
        if (!sample.values[type] || profile_is_base(profile, sample.label_set) != of_base)
            continue;
        buffer_add_text(out, weights.size ? ",\n" : "\n");
        add_stack(encoder, &sample);
        buffer_printf(&weights, "%s%s", weights.size ? "," : "",
                      profile_write_count(profile, type, sample.values[type]).text);
        total += sample.values[type];
    }
    buffer_printf(out, "],\n\"weights\":[%s],\"startValue\":0,\"endValue\":%s}",
                  buffer_text(&weights), profile_write_count(profile, type, total).text);
    buffer_free(&weights);
}

static void add_frame(struct buffer *out, struct shown_function function)
{
    buffer_add_text(out, "{\"name\":");
    text_add_json(out, function.name);
    if (*function.file) {
        buffer_add_text(out, ",\"file\":");
        text_add_json(out, function.file);
    }
    if (function.first_line)
        buffer_printf(out, ",\"line\":%u", function.first_line);
    buffer_add_byte(out, '}');
}

int speedscope_encode(const struct profile *profile, const struct grouping *grouping,
                      struct buffer *out)
{
    struct encoder encoder = {.shown = shown_new(profile, grouping), .out = out};
    u32 types = profile->sample_type_count, sides = 1 + profile->is_comparison;

    buffer_add_text(out, "{\"$schema\":\"https://www.speedscope.app/file-format-schema.json\","
                         "\"exporter\":\"tracer\",\"name\":");
    text_add_json(out, profile_string(profile, profile->title));
    buffer_printf(out, ",\"activeProfileIndex\":%u,\"profiles\":[",
                  profile->default_sample_type * sides);
    for (u32 i = 0; i < types * sides; i++) {
        buffer_add_text(out, i ? ",\n" : "\n");
        add_profile(&encoder, i / sides, i % sides);
    }
    buffer_add_text(out, "],\n\"shared\":{\"frames\":[");
    for (u32 id = 0; id < table_count(&encoder.frames); id++) {
        buffer_add_text(out, id ? ",\n" : "\n");
        add_frame(out, shown_function(&encoder.shown,
                                      *(const u32 *)table_key(&encoder.frames, id, NULL)));
    }
    buffer_add_text(out, "]}}\n");
    table_free(&encoder.frames);
    shown_free(&encoder.shown);
    return 0;
}
