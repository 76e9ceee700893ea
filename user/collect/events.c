#include "collect/events.h"

#include "collect/naming.h"

const char *const event_names[EVENT_COUNT] = {[EVENT_CPU] = "cpu", [EVENT_CALLS] = "calls"};

static const struct {
    const char *name;
    const char *unit;
    enum stack_value value;
    bool is_in_periods;
} sample_types[EVENT_COUNT][MAX_SAMPLE_TYPES] = {
    [EVENT_CPU] = {{"samples", "count", VALUE_SAMPLES, false},
                   {"cpu", "nanoseconds", VALUE_SAMPLES, true}},
    [EVENT_CALLS] = {{"calls", "count", VALUE_CALLS, false},
                     {"elapsed", "nanoseconds", VALUE_ELAPSED, false}},
};

static const char *label_text(const struct collector *collector, u32 label)
{
    return label ? functions_by_id(&collector->functions, label - 1)->name : "";
}

static u32 add_labels(struct profile *profile, const struct collector *collector,
                      struct stack_place place)
{
    if (place.thread == TABLE_NONE)
        return profile_add_labels(profile, NULL, 0);

    const struct thread *thread = table_value(&collector->threads.by_key, place.thread);
    const char *texts[][2] = {
        {"process", thread->process->name},
        {"thread", thread_name(thread)},
        {"context", label_text(collector, place.context)},
        {"phase", label_text(collector, place.phase)},
    };
    struct profile_label labels[2 + COUNT_OF(texts)] = {
        {.key = profile_add_string(profile, "pid"), .number = thread->key.pid},
        {.key = profile_add_string(profile, "tid"), .number = thread->key.tid},
    };
    size_t count = 2;

    for (size_t i = 0; i < COUNT_OF(texts); i++)
        if (*texts[i][1])
            labels[count++] =
                (struct profile_label){.key = profile_add_string(profile, texts[i][0]),
                                       .text = profile_add_string(profile, texts[i][1])};
    return profile_add_labels(profile, labels, count);
}

struct profile *event_profile(const struct collector *collector, enum event event, u64 period_ns)
{
    const struct stacks *stacks = &collector->stacks;
    struct profile *profile = profile_new();
    struct naming *naming = naming_new(stacks, collector->main_process->program, profile);
    struct table label_sets = TABLE_OF(u32);

    for (size_t i = 0; i < MAX_SAMPLE_TYPES && sample_types[event][i].name; i++)
        profile_add_sample_type(profile, sample_types[event][i].name, sample_types[event][i].unit);
    profile->default_sample_type = profile->sample_type_count - 1;
    profile->period =
        sample_types[event][profile->default_sample_type].is_in_periods ? period_ns : 1;
    profile->title = profile_add_string(profile, collector->description);
    for (u32 id = 0; id < table_count(&stacks->counts); id++) {
        s64 values[MAX_SAMPLE_TYPES], any = 0;
        size_t frame_count;
        bool added;

        for (u32 i = 0; i < profile->sample_type_count; i++)
            any |= values[i] = (s64)(stacks_values(stacks, id)[sample_types[event][i].value] *
                                     (sample_types[event][i].is_in_periods ? period_ns : 1));
        if (!any)
            continue;

        const struct stored_stack *stack = stacks_get(stacks, id, &frame_count);
        u32 *label_set = table_put(&label_sets, &stack->place, sizeof(stack->place), &added);

        if (added)
            *label_set = add_labels(profile, collector, stack->place);

        struct profile_sample sample = {.label_set = *label_set, .values = values};

        naming_name_stack(naming, stack->frames, frame_count, &sample);
        profile_add_sample(profile, &sample);
    }
    table_free(&label_sets);
    naming_free(naming);
    return profile;
}
