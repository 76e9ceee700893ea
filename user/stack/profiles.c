#include "stack/profiles.h"

#include "stack/naming.h"
#include "event/wall.h"
#include "profile/describe.h"

#define TALLY(name) (VALUE_FIRST_TALLY + TALLY_##name)

const char *const event_names[EVENT_COUNT] = {"cpu", "wall", "calls", "heap", "rss", "vmem"};

enum scale {
    AS_IT_IS,
    TIMES_PERIOD,
    COUNTED_IN_PERIODS,
};

struct sample_type {
    const char *name;
    const char *unit;
    enum stack_value value;
    enum scale scale;
};

static const struct event_shape {
    struct sample_type types[MAX_SAMPLE_TYPES];
    u32 default_type;
    bool is_memory;
} shapes[EVENT_COUNT + 1] = {
    [EVENT_COUNTER] = {{{"counted", "count", TALLY(COUNTED), AS_IT_IS}}, 0, false},
    [EVENT_CPU] = {{{"samples", "count", VALUE_SAMPLES, AS_IT_IS},
                    {"cpu", "nanoseconds", VALUE_SAMPLES, TIMES_PERIOD}},
                   1,
                   false},
    [EVENT_WALL] = {{{"samples", "count", VALUE_WALL, COUNTED_IN_PERIODS},
                     {"wall", "nanoseconds", VALUE_WALL, AS_IT_IS}},
                    1,
                    false},
    [EVENT_CALLS] = {{{"calls", "count", VALUE_CALLS, AS_IT_IS},
                      {"elapsed", "nanoseconds", VALUE_ELAPSED, AS_IT_IS}},
                     1,
                     false},
    [EVENT_HEAP] = {{{"alloc_objects", "count", TALLY(ALLOC_OBJECTS), AS_IT_IS},
                     {"alloc_space", "bytes", TALLY(ALLOC_BYTES), AS_IT_IS},
                     {"inuse_objects", "count", TALLY(INUSE_OBJECTS), AS_IT_IS},
                     {"inuse_space", "bytes", TALLY(INUSE_BYTES), AS_IT_IS}},
                    3,
                    true},
    [EVENT_RSS] = {{{"faults", "count", TALLY(FAULTS), AS_IT_IS},
                    {"resident_growth", "bytes", TALLY(RESIDENT_GROWTH), AS_IT_IS}},
                   1,
                   true},
    [EVENT_VMEM] = {{{"reserved_space", "bytes", VALUE_RESERVED, AS_IT_IS},
                     {"committed_space", "bytes", VALUE_COMMITTED, AS_IT_IS},
                     {"peak_reserved_space", "bytes", VALUE_PEAK_RESERVED, AS_IT_IS},
                     {"peak_committed_space", "bytes", VALUE_PEAK_COMMITTED, AS_IT_IS}},
                    1,
                    true},
};

static const char *label_text(const struct collector *collector, u32 label)
{
    return label ? functions_by_id(&collector->functions, label - 1)->name : "";
}

static u32 add_labels(struct profile *profile, const struct collector *collector,
                      struct stack_place place, bool has_levels)
{
    if (place.thread == TABLE_NONE)
        return profile_add_labels(profile, NULL, 0);

    const struct thread *thread = threads_by_id(&collector->threads, place.thread);
    const char *texts[][2] = {
        {"process", thread->process->name},
        {"thread", thread_name(thread)},
        {"context", label_text(collector, place.context)},
        {"phase", label_text(collector, place.phase)},
        {"container", thread->process->container ?: ""},
        {"state", place.state ? wall_state_names[place.state - 1] : ""},
        {"instance", collector->instance ?: ""},
        {"category", place.category ? table_key(&collector->memory.vmem.ledger.categories,
                                                place.category - 1, NULL)
                                    : ""},
    };
    struct profile_label labels[3 + COUNT_OF(texts)] = {
        {.key = profile_add_string(profile, "pid"), .number = thread->process->pid},
        {.key = profile_add_string(profile, "tid"), .number = thread->key.tid},
    };
    size_t count = thread->key.tid ? 2 : 1;

    if (has_levels && collector->boot)
        labels[count++] = (struct profile_label){
            .key = profile_add_string(profile, PROFILE_BOOT_LABEL), .number = collector->boot};
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        if (*texts[i][1])
            labels[count++] =
                (struct profile_label){.key = profile_add_string(profile, texts[i][0]),
                                       .text = profile_add_string(profile, texts[i][1])};
    return profile_add_labels(profile, labels, count);
}

/* Returns false if they are all 0. */
static bool read_values(const struct event_shape *shape, const u64 *stored, u64 period_ns,
                        s64 *values)
{
    s64 any = 0;

    for (size_t i = 0; i < MAX_SAMPLE_TYPES && shape->types[i].name; i++) {
        u64 value = stored[shape->types[i].value];

        if (shape->types[i].scale == COUNTED_IN_PERIODS)
            value = (value + period_ns / 2) / period_ns;
        any |= values[i] = (s64)(shape->types[i].scale == TIMES_PERIOD ? value * period_ns : value);
    }
    return any;
}

static void describe(struct profile *profile, const struct collector *collector, enum event event,
                     u64 period_ns)
{
    const struct event_shape *shape = &shapes[event];

    for (size_t i = 0; i < MAX_SAMPLE_TYPES && shape->types[i].name; i++)
        profile_add_sample_type(profile, shape->types[i].name, shape->types[i].unit);
    profile->default_sample_type = shape->default_type;
    profile->period = event <= EVENT_WALL ? period_ns : 1;
    profile->title = profile_add_string(profile, collector->description);
    if (event == EVENT_HEAP) {
        profile->period = collector->memory.features.heap_sample ?: 1;
        profile->period_type = (struct profile_sample_type){profile_add_string(profile, "space"),
                                                            profile_add_string(profile, "bytes")};
        if (!collector->memory.saw_frees)
            profile->default_sample_type = TALLY_ALLOC_BYTES;
    }
    if (shape->is_memory) {
        profile->folded_sample_type = profile->default_sample_type;
        profile->timeline = collector->memory.timeline;
    }
}

static void add_samples(struct live_profile *live)
{
    const struct stacks *stacks = &live->collector->stacks;
    const struct event_shape *shape = &shapes[live->event];
    struct table label_sets = TABLE_OF(u32);
    s64 values[MAX_SAMPLE_TYPES];
    size_t frame_count;

    for (EACH_ID(id, &stacks->counts)) {
        const struct stored_stack *stack = stacks_get(stacks, id, &frame_count);

        if (read_values(shape, stacks_values(stacks, id), 1, values))
            naming_want(live->naming, stack->frames, frame_count);
    }
    naming_name_wanted(live->naming);
    for (EACH_ID(id, &stacks->counts)) {
        const struct stored_stack *stack = stacks_get(stacks, id, &frame_count);
        bool added;

        if (!read_values(shape, stacks_values(stacks, id), live->period_ns, values))
            continue;

        u32 *label_set = table_put(&label_sets, &stack->place, sizeof(stack->place), &added);

        if (added)
            *label_set = add_labels(live->profile, live->collector, stack->place,
                                    live->event == EVENT_HEAP || live->event == EVENT_VMEM);

        struct profile_sample sample = {.label_set = *label_set, .values = values};

        naming_name_stack(live->naming, stack->frames, frame_count, &sample);
        profile_add_sample(live->profile, &sample);
    }
    table_free(&label_sets);
}

static struct live_profile begin(const struct collector *collector, enum event event, u64 period_ns,
                                 bool is_lasting)
{
    struct profile *profile = profile_new();

    /* Reading a file's symbols for each period would cost more than all the rest. */
    bool keeps_files_open = is_lasting || collector->memory.has_periods;

    describe(profile, collector, event, period_ns);
    return (struct live_profile){collector, event, period_ns, profile,
                                 naming_new(&collector->stacks, collector->main_process->program,
                                            profile, keeps_files_open)};
}

struct profile *event_profile(const struct collector *collector, enum event event, u64 period_ns)
{
    struct live_profile once = begin(collector, event, period_ns, false);

    add_samples(&once);
    naming_free(once.naming);
    return once.profile;
}

void live_profile_init(struct live_profile *live, const struct collector *collector, u64 period_ns)
{
    *live = begin(collector, EVENT_CPU, period_ns, true);
}

void live_profile_free(struct live_profile *live)
{
    if (live->naming)
        naming_free(live->naming);
    profile_free(live->profile);
}

void live_profile_update(struct live_profile *live)
{
    table_free(&live->profile->samples);
    add_samples(live);
}

char *live_profile_describe(struct live_profile *live, u32 id)
{
    struct profile_sample sample = {0};
    size_t frame_count;
    const struct stored_stack *stack = stacks_get(&live->collector->stacks, id, &frame_count);

    naming_want(live->naming, stack->frames, frame_count);
    naming_name_wanted(live->naming);
    naming_name_stack(live->naming, stack->frames, frame_count, &sample);
    return profile_describe_stack(live->profile, &sample);
}
