/* speedscope's own format: a profile for each sample type, and in a comparison for each side.
 * Where there are moments, each thread then has one more, in order of time. */
#include "output/format.h"

#include "base/text.h"
#include "profile/describe.h"
#include "profile/shown.h"

struct encoder {
    struct shown shown;
    struct table frames; /* the functions in use */
    struct buffer *out;
    u32 profile_count;
    struct buffer weights; /* these two are of the profile that is being written */
    s64 total;
};

static void add_stack(struct encoder *encoder, const struct profile_sample *sample)
{
    shown_load(&encoder->shown, sample);
    buffer_add_byte(encoder->out, '[');
    array_for_each (frame, &encoder->shown.stack) {
        if (frame != encoder->shown.stack.items)
            buffer_add_byte(encoder->out, ',');
        buffer_add_number(encoder->out,
                          table_intern(&encoder->frames, &frame->function, sizeof(u32), NULL));
    }
    buffer_add_byte(encoder->out, ']');
}

static void begin_profile(struct encoder *encoder, const char *name, const char *unit)
{
    struct buffer *out = encoder->out;

    buffer_add_text(out, encoder->profile_count++ ? ",\n" : "\n");
    buffer_add_text(out, "{\"type\":\"sampled\",\"name\":");
    text_add_json(out, name);
    buffer_printf(out, ",\"unit\":\"%s\",\"samples\":[",
                  strcmp(unit, "nanoseconds") == 0 || strcmp(unit, "bytes") == 0 ? unit : "none");
    encoder->total = 0;
}

static void add_weighed(struct encoder *encoder, const struct profile_sample *sample, u32 type,
                        s64 value)
{
    buffer_add_text(encoder->out, encoder->weights.size ? ",\n" : "\n");
    add_stack(encoder, sample);
    buffer_printf(&encoder->weights, "%s%s", encoder->weights.size ? "," : "",
                  profile_write_count(encoder->shown.profile, type, value).text);
    encoder->total += value;
}

static void end_profile(struct encoder *encoder, u32 type)
{
    buffer_printf(encoder->out, "],\n\"weights\":[%s],\"startValue\":0,\"endValue\":%s}",
                  buffer_text(&encoder->weights),
                  profile_write_count(encoder->shown.profile, type, encoder->total).text);
    buffer_free(&encoder->weights);
}

static void add_profile(struct encoder *encoder, u32 type, bool of_base)
{
    const struct profile *profile = encoder->shown.profile;
    SCOPED char *name =
        alloc_printf("%s%s", profile_string(profile, profile->sample_types[type].name),
                     of_base ? " (base)" : "");

    begin_profile(encoder, name, profile_string(profile, profile->sample_types[type].unit));
    profile_for_each_sample (sample, profile)
        if (sample.values[type] && profile_is_base(profile, sample.label_set) == of_base)
            add_weighed(encoder, &sample, type, sample.values[type]);
    end_profile(encoder, type);
}

static int by_thread(const void *left, const void *right)
{
    const struct moment *a = left, *b = right;

    return ORDER((u32)a->thread, (u32)b->thread) ?: ORDER(a->start_ns, b->start_ns);
}

static void add_threads(struct encoder *encoder)
{
    const struct profile *profile = encoder->shown.profile;
    SCOPED ARRAY(struct moment) moments = {0};
    u32 type = profile->default_sample_type;

    array_for_each (moment, &profile->moments.all)
        array_push(&moments, *moment);
    array_sort(&moments, by_thread);
    array_for_each (moment, &moments) {
        struct profile_sample sample = profile_sample(profile, moment->what);

        if (moment == moments.items || moment[-1].thread != moment->thread) {
            SCOPED char *name = alloc_printf(
                "%s (%ld), in order of time", profile_label_text(profile, &sample, "thread"),
                profile_find_label(profile, sample.label_set, "tid")->number);

            begin_profile(encoder, name, "nanoseconds");
        }
        add_weighed(encoder, &sample, type, (s64)moment->ns);
        if (moment + 1 == moments.items + moments.count || moment[1].thread != moment->thread)
            end_profile(encoder, type);
    }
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
    buffer_add_text(out, ",\"profiles\":[");
    for (u32 i = 0; i < types * sides; i++)
        add_profile(&encoder, i / sides, i % sides);
    if (!profile->moments.are_calls)
        add_threads(&encoder);

    /* It opens on all that was recorded, which is in order of time if one thread has it all. */
    bool has_one_thread = encoder.profile_count == types * sides + 1;

    buffer_printf(out, "],\"activeProfileIndex\":%u,\n\"shared\":{\"frames\":[",
                  has_one_thread ? types * sides : profile->default_sample_type * sides);
    for (u32 id = 0; id < table_count(&encoder.frames); id++) {
        buffer_add_text(out, id ? ",\n" : "\n");
        add_frame(out, shown_function(&encoder.shown, table_u32_key(&encoder.frames, id)));
    }
    buffer_add_text(out, "]}}\n");
    table_free(&encoder.frames);
    shown_free(&encoder.shown);
    return 0;
}
