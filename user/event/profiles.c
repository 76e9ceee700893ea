#include "event/profiles.h"

#include "profile/describe.h"
#include "stack/naming.h"

struct label_list {
    struct profile *profile;
    ARRAY(struct profile_label) all;
};

static void add_number(struct label_list *list, const char *key, s64 number)
{
    array_push(&list->all, {.key = profile_add_string(list->profile, key), .number = number});
}

static void add_text(struct label_list *list, const char *key, const char *text)
{
    if (text && *text)
        array_push(&list->all, {.key = profile_add_string(list->profile, key),
                                .text = profile_add_string(list->profile, text)});
}

static void add_thread_labels(struct label_list *list, const struct event *event,
                              const struct thread *thread)
{
    add_number(list, "pid", thread->process->pid);
    if (thread->key.tid)
        add_number(list, "tid", thread->key.tid);
    if (event->ops->has_levels && event->shared->boot)
        add_number(list, PROFILE_BOOT_LABEL, event->shared->boot);
    add_text(list, "process", thread->process->name);
    add_text(list, "thread", thread_name(thread));
    for (int part = 0; part < ORIGIN_PART_COUNT; part++)
        add_text(list, origin_labels[part], thread->process->origin.of[part]);
}

/* A thread's own labels are added only now, because threads and processes change their names. */
static u32 add_labels(const struct live_profile *live, struct trace trace)
{
    const struct events *events = live->event->shared;
    struct label_list list = {.profile = live->profile};

    if (trace.thread != TABLE_NONE)
        add_thread_labels(&list, live->event,
                          threads_by_id(&events->engine->model->threads, trace.thread));
    add_text(&list, "instance", events->instance);
    for (struct label label = {0};
         traces_next_label(&events->engine->traces, trace.labels, &label);)
        add_text(&list, label.key, label.value);

    u32 label_set = profile_add_labels(live->profile, list.all.items, list.all.count);

    array_free(&list.all);
    return label_set;
}

/* Returns false if the row's values are all 0. */
static bool read_row(const struct event *event, u32 row, struct trace *trace)
{
    static const u64 zeros[MAX_SAMPLE_TYPES];

    *trace = traces_get(&event->shared->engine->traces, table_u32_key(&event->sums, row));
    return memcmp(table_value(&event->sums, row), zeros, event->sums.value_size) != 0;
}

/* `ids` gets the sample of each trace, unless it is null. */
static void add_samples(struct live_profile *live, struct table *ids)
{
    const struct table *sums = &live->event->sums;
    SCOPED_TABLE struct table label_sets = TABLE_OF(u32);
    struct trace trace;
    bool is_new;

    for (EACH_ID(row, sums))
        if (read_row(live->event, row, &trace))
            naming_want(live->naming, trace.stack);
    naming_name_wanted(live->naming);
    for (EACH_ID(row, sums)) {
        if (!read_row(live->event, row, &trace))
            continue;

        u32 *label_set =
            table_put(&label_sets, (u32[]){trace.thread, trace.labels}, sizeof(u32[2]), &is_new);

        if (is_new)
            *label_set = add_labels(live, trace);

        struct profile_sample sample = {.label_set = *label_set, .values = table_value(sums, row)};

        if (!filter_passes(live->event->shared->filter, live->profile, *label_set))
            continue;
        naming_name_stack(live->naming, trace.stack, &sample);

        u32 id = profile_add_sample(live->profile, &sample);

        if (ids)
            *(u32 *)table_put(ids, table_key(sums, row, NULL), sizeof(u32), NULL) = id;
    }
}

/* A wait may have begun in an earlier period. */
static void add_moments(struct profile *profile, const struct event *event, const struct table *ids)
{
    u64 start = event->shared->period.start_ns;

    profile->moments.step_ns = event->moments.step_ns;
    profile->moments.are_calls = event->moments.are_calls;
    array_for_each (moment, &event->moments.all) {
        const u32 *id = table_get(ids, &moment->what, sizeof(moment->what));
        u64 from = MAX(moment->start_ns, start), end = moment->start_ns + moment->ns;

        if (id && (end > from || moment->start_ns >= start))
            array_push(&profile->moments.all,
                       {from - start, end - from, .what = *id, .thread = moment->thread});
    }
    moments_sort(&profile->moments);
}

static struct live_profile begin(const struct event *event, bool keeps_files_open)
{
    const struct event_ops *ops = event->ops;
    const struct model *model = event_model(event);
    struct profile *profile = profile_new();

    for (size_t i = 0; i < MAX_SAMPLE_TYPES && ops->types[i].name; i++)
        profile_add_sample_type(profile, ops->types[i].name, ops->types[i].unit);
    profile->default_sample_type = ops->default_type;
    profile->period = ops->needs_ticks ? events_tick_ns(event->shared) : 1;
    profile->title = profile_add_string(profile, model->description);
    if (ops->describe)
        ops->describe(event, profile);
    if (ops->is_memory) {
        profile->folded_sample_type = profile->default_sample_type;
        profile->timeline = event->shared->footprint.timeline;
    }
    return (struct live_profile){event, profile,
                                 naming_new(&event->shared->engine->stacks,
                                            model->main_process->program, profile,
                                            keeps_files_open)};
}

struct profile *event_profile(const struct event *event)
{
    const struct events *events = event->shared;
    const struct period *period = &events->period;
    /* Reading a file's symbols for each period would cost more than all the rest. */
    struct live_profile once = begin(event, events->settings->has_periods);
    SCOPED_TABLE struct table ids = TABLE_OF(u32);

    once.profile->start_time_ns = clock_ns(CLOCK_REALTIME) - (now_ns() - period->start_ns);
    /* Periods must follow each other without a gap, whatever they hold. */
    once.profile->duration_ns =
        events->settings->has_periods ? period->end_ns - period->start_ns : event_covered_ns(event);
    add_samples(&once, event->keeps_moments ? &ids : NULL);
    add_moments(once.profile, event, &ids);
    naming_free(once.naming);
    return once.profile;
}

void live_profile_init(struct live_profile *live, const struct event *event)
{
    *live = begin(event, true);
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
    add_samples(live, NULL);
}

char *live_profile_describe(struct live_profile *live, u32 trace)
{
    u32 stack = traces_get(&live->event->shared->engine->traces, trace).stack;
    struct profile_sample sample = {0};

    naming_want(live->naming, stack);
    naming_name_wanted(live->naming);
    naming_name_stack(live->naming, stack, &sample);
    return profile_describe_stack(live->profile, &sample);
}
