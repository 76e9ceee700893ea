/* Chrome's trace events, which Perfetto reads: a track for each thread, with its stacks over time
 * as slices inside one another. */
#include "output/format.h"

#include "base/text.h"
#include "profile/shown.h"

struct slice {
    u32 function;
    u64 start_ns;
};

struct track {
    s64 pid, tid;
    ARRAY(struct slice) open; /* from the root on */
    u64 end_ns;               /* of its last moment */
};

struct encoder {
    struct shown shown;
    struct table tracks; /* by pid and tid */
    struct table processes;
    struct buffer *out;
};

static s64 number_of(const struct profile *profile, u32 label_set, const char *key)
{
    const struct profile_label *label = profile_find_label(profile, label_set, key);

    return label ? label->number : 0;
}

static void begin_event(struct buffer *out, const struct track *track, char phase, const char *name)
{
    buffer_printf(out, "%s\n{\"ph\":\"%c\",\"pid\":%ld,\"tid\":%ld,\"name\":",
                  out->data[out->size - 1] == '[' ? "" : ",", phase, track->pid, track->tid);
    text_add_json(out, name);
}

static void add_name(struct buffer *out, const struct track *track, const char *kind,
                     const char *name)
{
    begin_event(out, track, 'M', kind);
    buffer_add_text(out, ",\"args\":{\"name\":");
    text_add_json(out, name);
    buffer_add_text(out, "}}");
}

static struct track *track_of(struct encoder *encoder, const struct profile_sample *sample)
{
    const struct profile *profile = encoder->shown.profile;
    s64 ids[] = {number_of(profile, sample->label_set, "pid"),
                 number_of(profile, sample->label_set, "tid")};
    bool is_new;
    struct track *track = table_put(&encoder->tracks, ids, sizeof(ids), &is_new);

    if (!is_new)
        return track;
    *track = (struct track){.pid = ids[0], .tid = ids[1]};
    add_name(encoder->out, track, "thread_name", profile_label_text(profile, sample, "thread"));
    table_intern(&encoder->processes, ids, sizeof(*ids), &is_new);
    if (is_new)
        add_name(encoder->out, track, "process_name",
                 profile_label_text(profile, sample, "process"));
    return track;
}

/* Whole microseconds, as a reader that adds fractions can find a slice outside its caller. */
static void add_slice(struct encoder *encoder, const struct track *track, struct slice slice,
                      u64 end_ns)
{
    struct shown_function function = shown_function(&encoder->shown, slice.function);

    begin_event(encoder->out, track, 'X', function.name);
    buffer_printf(encoder->out, ",\"cat\":\"%s\",\"ts\":%lu,\"dur\":%lu,\"args\":{\"file\":",
                  function_kind_names[function.kind], slice.start_ns / 1000,
                  end_ns / 1000 - slice.start_ns / 1000);
    text_add_json(encoder->out, function.file);
    buffer_add_text(encoder->out, "}}");
}

/* Callers come first, which is how readers nest slices that start and end together. */
static void close_from(struct encoder *encoder, struct track *track, size_t depth, u64 end_ns)
{
    for (size_t i = depth; i < track->open.count; i++)
        add_slice(encoder, track, track->open.items[i], end_ns);
    track->open.count = MIN(depth, track->open.count);
}

static void add_moment(struct encoder *encoder, const struct moment *moment)
{
    const struct profile *profile = encoder->shown.profile;
    struct profile_sample sample = profile_sample(profile, moment->what);
    struct track *track = track_of(encoder, &sample);
    const char *state = profile_label_text(profile, &sample, "state");
    __typeof__(encoder->shown.stack) *stack = &encoder->shown.stack;
    size_t shared = 0;

    shown_load(&encoder->shown, &sample);
    if (profile->moments.are_calls) {
        add_slice(encoder, track,
                  (struct slice){stack->items[stack->count - 1].function, moment->start_ns},
                  moment->start_ns + moment->ns);
        return;
    }
    if (*state && strcmp(state, "running") != 0)
        shown_add_group(&encoder->shown, sample.label_set, "state");
    /* Ticks come up to two periods apart, so only a longer gap is a pause. */
    if (moment->start_ns > track->end_ns + profile->period)
        close_from(encoder, track, 0, track->end_ns);
    while (shared < MIN(track->open.count, stack->count) &&
           track->open.items[shared].function == stack->items[shared].function)
        shared++;
    /* Each wait is a slice of its own, and ends when it did. */
    if (shared == stack->count && *state && strcmp(state, "running") != 0)
        shared--;
    close_from(encoder, track, shared,
               *state ? MIN(track->end_ns, moment->start_ns) : moment->start_ns);
    for (size_t i = shared; i < stack->count; i++)
        array_push(&track->open, {stack->items[i].function, moment->start_ns});
    track->end_ns = moment->start_ns + moment->ns;
}

int trace_events_encode(const struct profile *profile, const struct grouping *grouping,
                        struct buffer *out)
{
    struct encoder encoder = {shown_new(profile, grouping), TABLE_OF(struct track), .out = out};

    buffer_add_text(out, "{\"traceEvents\":[");
    array_for_each (moment, &profile->moments.all)
        add_moment(&encoder, moment);
    table_for_each (struct track, track, &encoder.tracks) {
        close_from(&encoder, track, 0, track->end_ns);
        array_free(&track->open);
    }
    buffer_add_text(out, "],\n\"displayTimeUnit\":\"ms\",\"otherData\":{\"title\":");
    text_add_json(out, profile_string(profile, profile->title));
    buffer_printf(out, ",\"start_unix_ms\":%lu,\"notes\":[", profile->start_time_ns / 1000000);
    array_for_each (comment, &profile->comments) {
        buffer_add_text(out, comment == profile->comments.items ? "" : ",");
        text_add_json(out, profile_string(profile, *comment));
    }
    buffer_add_text(out, "]}}\n");
    table_free(&encoder.tracks);
    table_free(&encoder.processes);
    shown_free(&encoder.shown);
    return 0;
}
