#include "statistics/budgets.h"

#include "base/log.h"
#include "base/suggest.h"
#include "base/text.h"
#include "base/units.h"
#include "event/events.h"
#include "event/profiles.h"
#include "profile/describe.h"

/* Work of this many periods escapes every tick in one run of twenty, at worst. */
#define UNSEEN_TICKS 3

struct finding {
    bool is_seen;
    bool is_counted;
    bool is_partial;
    u64 value;
    u64 doubtful; /* from stacks that are cut short, and so may hide the name */
    char *stack;  /* the one with the most, or null */
    struct suggestions near_names;
};

static bool is_cpu(const struct budget *budget)
{
    return strcmp(budget->metric, "cpu") == 0;
}

static void find_in_contexts(const struct stats_tracker *tracker, const struct budget *budget,
                             struct finding *found)
{
    table_for_each (const struct tracked_process, tracked, &tracker->by_image) {
        const struct type_stats *type =
            table_get(&tracked->contexts.types, budget->name, strlen(budget->name));

        if (!type || (type->has_no_cpu && is_cpu(budget)))
            continue;

        const struct measure *counter =
            measures_find(&type->all.usage.measures, MEASURE_COUNTER, budget->metric);
        bool is_kept =
            measures_find(&tracked->stats.usage.measures, MEASURE_COUNTER, budget->metric);

        found->is_seen = true;
        found->is_counted |= counter || is_kept;
        found->is_partial |= !is_cpu(budget) && (type->all.lower_bounds & LOWER_BOUND_COUNTERS);
        found->value += is_cpu(budget) ? type->all.usage.cpu_ns : measure_value(counter);
    }
}

/* No function can hide among the callers of a native program's `main`. */
static bool is_cut_short(const struct profile *profile, const struct profile_sample *sample)
{
    SCOPED struct profile_stack stack = {0};
    bool is_cut = false, has_lost_callers = false;

    profile_expand(profile, sample, &stack);
    array_for_each (line, &stack.lines) {
        const struct profile_function *function = profile_function(profile, line->function);
        const char *name = profile_string(profile, function->name);

        if (function->kind == FUNCTION_MARKER) {
            has_lost_callers |= strcmp(name, "[unwind failed]") == 0;
            is_cut |= strcmp(name, "[truncated]") == 0 || text_starts_with(name, "[unknown ");
        } else if (function->kind == FUNCTION_NATIVE && strcmp(name, "main") == 0 &&
                   profile->mappings.count && function->binary == profile->mappings.items[0].file) {
            has_lost_callers = false;
        }
    }
    return is_cut || has_lost_callers;
}

/* For a context, only the stack is wanted. */
static void find_in_stacks(const struct profile *profile, const char *name, bool is_context,
                           struct finding *found)
{
    u64 most = 0;

    profile_for_each_sample (sample, profile) {
        u64 value = sample.values[profile->default_sample_type];

        if (is_context ? strcmp(profile_label_text(profile, &sample, "context"), name) != 0
                       : !profile_stack_has(profile, &sample, name)) {
            found->doubtful += !is_context && is_cut_short(profile, &sample) ? value : 0;
            continue;
        }
        found->is_seen = true;
        found->value += is_context ? 0 : value;
        if (value > most) {
            most = value;
            free(found->stack);
            found->stack = profile_describe_stack(profile, &sample);
        }
    }
}

static void find_near_names(const struct profile *profile, const char *name,
                            struct suggestions *near)
{
    for (u32 id = 0; id < table_count(&profile->functions); id++)
        if (profile_function(profile, id)->kind != FUNCTION_KERNEL)
            suggest_consider(near, name,
                             profile_string(profile, profile_function(profile, id)->name));
    profile_for_each_sample (sample, profile) {
        const char *context = profile_label_text(profile, &sample, "context");

        if (*context)
            suggest_consider(near, name, context);
    }
}

static bool profile_has(const struct profile *profile, const char *name)
{
    profile_for_each_sample (sample, profile)
        if (profile_stack_has(profile, &sample, name))
            return true;
    return false;
}

/* The names of probes are known before they are hit, so for them only a call counts. */
static bool was_entered(const struct events *events, const char *name)
{
    const struct functions *functions = &events->engine->model->functions;
    bool is_found = false;

    for (EACH_ID(id, &functions->by_content)) {
        const struct function *function = functions_by_id(functions, id);

        is_found |= function->runtime != RUNTIME_probes && strcmp(function->name, name) == 0;
    }
    for (int i = 0; i < 2 && !is_found; i++) {
        const struct event *event = events_find(events, i ? &calls_event : &cpu_event);
        struct profile *profile = event ? event_profile(event) : NULL;

        is_found = profile && profile_has(profile, name);
        profile_free(profile);
    }
    return is_found;
}

/* The stacks at which a counter grew. */
static struct profile *counter_profile(struct events *events, u8 slot)
{
    static const struct event_ops counted = {.types = {{"counted", "count"}}};
    struct event event = {.ops = &counted, .shared = events, .sums = TABLE_OF(u64)};

    tallies_read(&events->tallies, slot);
    tallies_copy(&events->tallies, TALLY_COUNTED, 1, &event.sums);

    struct profile *profile = event_profile(&event);

    table_free(&event.sums);
    return profile;
}

static struct finding find(const struct stats_tracker *tracker, struct events *events,
                           const struct budget *budget)
{
    const struct totals *totals = &events->engine->totals;
    u8 slot = slots_find(&tracker->slots, budget->metric);
    struct finding found = {
        .is_counted = is_cpu(budget) || (slot != NO_SLOT && (tracker->slots.counted >> slot & 1))};

    find_in_contexts(tracker, budget, &found);
    if (is_cpu(budget) || slot != NO_SLOT) {
        struct profile *profile = is_cpu(budget) ? event_profile(events_find(events, &cpu_event))
                                                 : counter_profile(events, slot);

        find_in_stacks(profile, budget->name, found.is_seen, &found);
        find_near_names(profile, budget->name, &found.near_names);
        profile_free(profile);
    }
    found.is_seen = found.is_seen || was_entered(events, budget->name);
    found.is_partial |= events->period.probes.were_too_costly || totals->kernel.untracked_processes;
    if (is_cpu(budget))
        found.doubtful += totals->lost * tracker->period_ns;
    else
        found.is_partial |= probe_totals_are_partial(&events->period.probes) ||
                            totals->kernel.untallied || totals->kernel.lost_reports ||
                            totals->kernel.untracked_contexts;
    return found;
}

static struct short_text amount(const struct budget *budget, u64 value)
{
    return (is_cpu(budget)                                            ? units_duration
            : text_ends_with(budget->metric, "bytes") && value > 9999 ? units_size
                                                                      : units_count)(value);
}

static bool judge(const struct budget *budget, struct finding *found, u64 period_ns)
{
    struct short_text value = amount(budget, found->value);
    /* What no tick has met used next to no CPU, unless its name is mistyped. */
    bool is_known = found->is_seen || (is_cpu(budget) && !found->near_names.count);

    if (!is_known && is_cpu(budget))
        log_error("budget '%s' fails: no context or frame named %s was seen; %s If the name is "
                  "right, add --func for it",
                  budget->text, budget->name, suggest_phrase(&found->near_names, ""));
    else if (!is_known)
        log_error("budget '%s' fails: no context or frame named %s was seen; check the name, and "
                  "for a native function add --func %s",
                  budget->text, budget->name, budget->name);
    else if (!found->is_counted)
        log_error("budget '%s' fails: nothing counts %s for %s; use allocs, alloc_bytes, cpu, a "
                  "[counter], or for a context a counter of its runtime",
                  budget->text, budget->metric, budget->name);
    else if (found->value > budget->limit)
        log_error("budget '%s' is exceeded: %s has %s %s%s%s", budget->text, budget->name,
                  budget->metric, value.text, found->stack ? ", the most in " : "",
                  found->stack ?: "");
    else if (found->is_partial)
        log_error("budget '%s' fails: the count of %s is partial; the lines above say why",
                  budget->text, value.text);
    else if (found->value + found->doubtful > budget->limit)
        log_error("budget '%s' fails: the count of %s is partial, as %s more came from stacks that "
                  "were lost or cut short; put the budget on a context",
                  budget->text, value.text, amount(budget, found->doubtful).text);
    else if (!found->is_seen)
        log_info("budget '%s' is met: no tick found %s, so it took less than about %s, if it ran",
                 budget->text, budget->name, units_duration(UNSEEN_TICKS * period_ns).text);
    else
        log_info("budget '%s' is met: %s", budget->text, value.text);
    return is_known && found->is_counted && !found->is_partial &&
           found->value + found->doubtful <= budget->limit;
}

bool budgets_check(const struct statistics_options *options, const struct stats_tracker *tracker,
                   struct events *events)
{
    bool are_met = true;

    array_for_each (budget, &options->budgets) {
        struct finding found = find(tracker, events, budget);

        are_met &= judge(budget, &found, tracker->period_ns);
        free(found.stack);
    }
    return are_met;
}
