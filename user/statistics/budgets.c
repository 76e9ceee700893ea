#include "statistics/budgets.h"

#include "base/log.h"
#include "base/suggest.h"
#include "base/text.h"
#include "base/units.h"
#include "profile/describe.h"

/* Work of this many periods escapes every tick in one run of twenty, at worst. */
#define UNSEEN_TICKS 3

struct finding {
    bool is_seen;
    bool is_counted;
    bool is_partial;
    u64 value;
    u64 doubtful; /* from stacks that are cut short, and so may be its */
    char *stack;  /* the one with the most, or null */
    struct suggestions near_names;
};

static bool is_cpu(const struct budget *budget)
{
    return strcmp(budget->metric, "cpu") == 0;
}

static void find_in_contexts(const struct statistician *statistician, const struct budget *budget,
                             struct finding *found)
{
    for (u32 id = 0; id < table_count(&statistician->by_image); id++) {
        const struct watched *watched = table_value(&statistician->by_image, id);
        const struct type_stats *type =
            table_get(&watched->contexts.types, budget->name, strlen(budget->name));

        if (!type || (type->has_no_cpu && is_cpu(budget)))
            continue;

        const struct measure *counter =
            measures_find(&type->all.usage.measures, MEASURE_COUNTER, budget->metric);
        bool is_kept =
            measures_find(&watched->stats.usage.measures, MEASURE_COUNTER, budget->metric);

        found->is_seen = true;
        found->is_counted |= counter || is_kept;
        found->is_partial |= !is_cpu(budget) && (type->all.lower_bounds & LOWER_BOUND_COUNTERS);
        found->value += is_cpu(budget) ? type->all.usage.cpu_ns : measure_value(counter);
    }
}

/* No function can hide among the callers of a native program's `main`. */
static bool is_cut_short(const struct profile *profile, const struct profile_sample *sample)
{
    struct profile_stack stack = {0};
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
    array_free(&stack.lines);
    return is_cut || has_lost_callers;
}

/* For a context, only the stack is wanted. */
static void find_in_stacks(const struct profile *profile, const char *name, bool is_context,
                           struct finding *found)
{
    u64 most = 0;

    for (u32 id = 0; id < profile_sample_count(profile); id++) {
        struct profile_sample sample = profile_sample(profile, id);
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
    for (u32 id = 0; id < profile_sample_count(profile); id++) {
        struct profile_sample sample = profile_sample(profile, id);
        const char *context = profile_label_text(profile, &sample, "context");

        if (*context)
            suggest_consider(near, name, context);
    }
}

static bool profile_has(const struct profile *profile, const char *name)
{
    for (u32 id = 0; id < profile_sample_count(profile); id++) {
        struct profile_sample sample = profile_sample(profile, id);

        if (profile_stack_has(profile, &sample, name))
            return true;
    }
    return false;
}

/* The names of probes are known before they are hit, so for them only a call counts. */
static bool was_entered(const struct collector *collector, const char *name, u64 period_ns)
{
    bool is_found = false;

    for (u32 id = 0; id < table_count(&collector->functions.by_content) && !is_found; id++) {
        const struct function *function = functions_by_id(&collector->functions, id);

        is_found = function->runtime != RUNTIME_probes && strcmp(function->name, name) == 0;
    }
    for (int i = 0; i < 2 && !is_found; i++) {
        struct profile *profile = event_profile(collector, i ? EVENT_CALLS : EVENT_CPU, period_ns);

        is_found = profile_has(profile, name);
        profile_free(profile);
    }
    return is_found;
}

static struct finding find(const struct results *results, struct collector *collector,
                           const struct budget *budget)
{
    const struct counter_slots *slots = collector->statistician->slots;
    const struct totals *totals = &collector->totals;
    u64 period_ns = collector->statistician->period_ns;
    u8 slot = slots_find(slots, budget->metric);
    struct finding found = {.is_counted = is_cpu(budget) ||
                                          (slot != NO_SLOT && (slots->counted >> slot & 1))};

    find_in_contexts(collector->statistician, budget, &found);
    memory_watch_give_values(&collector->memory, false, slot);
    if (is_cpu(budget) || slot != NO_SLOT) {
        struct profile *profile =
            event_profile(collector, is_cpu(budget) ? EVENT_CPU : EVENT_COUNTER, period_ns);

        find_in_stacks(profile, budget->name, found.is_seen, &found);
        find_near_names(profile, budget->name, &found.near_names);
        profile_free(profile);
    }
    found.is_seen = found.is_seen || was_entered(collector, budget->name, period_ns);
    found.is_partial |= results->probes.were_too_costly || totals->kernel.untracked_processes;
    if (is_cpu(budget))
        found.doubtful += totals->lost * period_ns;
    else
        found.is_partial |= probe_totals_are_partial(&results->probes) ||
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

bool budgets_check(const struct results *results, struct collector *collector)
{
    bool are_met = true;

    array_for_each (budget, &results->options->statistics.budgets) {
        struct finding found = find(results, collector, budget);

        are_met &= judge(budget, &found, collector->statistician->period_ns);
        free(found.stack);
    }
    return are_met;
}
