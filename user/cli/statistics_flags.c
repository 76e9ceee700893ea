/* The flags for statistics, limits and budgets. */
#include "cli/flags.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "base/units.h"
#include "output/sink.h"
#include "probe/slots.h"

#include <signal.h>

#define MIN_INTERVAL_NS (10 * NS_PER_MS)

bool parse_stats(struct options *options, const char *value)
{
    options->run.statistics.path = value;
    if (!*value)
        log_error(
            "the name for the statistics is empty; give --stats a file, or - for standard output");
    return *value;
}

bool parse_stats_interval(struct options *options, const char *value)
{
    if (units_parse_duration(value, &options->run.statistics.interval_ns) &&
        options->run.statistics.interval_ns >= MIN_INTERVAL_NS)
        return true;
    log_error("'%s' is not an interval; give --stats-interval a time of 10ms or more, such as 1s",
              value);
    return false;
}

bool parse_instance(struct options *options, const char *value)
{
    options->run.statistics.instance = *value ? value : NULL;
    return true;
}

static bool parse_heap_size(const char *flag, const char *value, u64 *bytes)
{
    if (units_parse_size(value, bytes) && *bytes)
        return true;
    log_error("'%s' is not a size; give %s one above zero, such as 64MiB", value, flag);
    return false;
}

bool parse_heap_warn(struct options *options, const char *value)
{
    return parse_heap_size("--heap-warn", value, &options->run.statistics.heap_warn);
}

bool parse_heap_limit(struct options *options, const char *value)
{
    return parse_heap_size("--heap-limit", value, &options->run.statistics.heap_limit);
}

bool parse_on_limit(struct options *options, const char *value)
{
    struct statistics_options *statistics = &options->run.statistics;
    const char *name = value + (strncasecmp(value, "SIG", 3) ? 0 : 3);

    statistics->has_on_limit = true;
    statistics->on_limit = strcasecmp(value, "snapshot") ? ON_LIMIT_REPORT : ON_LIMIT_SNAPSHOT;
    if (statistics->on_limit == ON_LIMIT_SNAPSHOT || strcasecmp(value, "report") == 0)
        return true;
    for (statistics->signal = 1; statistics->signal < SIGRTMIN; statistics->signal++) {
        if (sigabbrev_np(statistics->signal) &&
            strcasecmp(name, sigabbrev_np(statistics->signal)) == 0) {
            statistics->on_limit = ON_LIMIT_SIGNAL;
            return true;
        }
    }
    log_error("'%s' is not something to do at a limit; give --on-limit report, snapshot, or a "
              "signal's name, such as SIGUSR1",
              value);
    return false;
}

static bool parse_budget_limit(struct budget *budget, const char *text)
{
    if (strcmp(budget->metric, "cpu") == 0)
        return units_parse_duration(text, &budget->limit);
    return text_ends_with(budget->metric, "bytes") ? units_parse_size(text, &budget->limit)
                                                   : units_parse_count(text, &budget->limit);
}

/* A name may hold colons, as C++'s do. */
bool parse_budget(struct options *options, const char *value)
{
    char *text = alloc_text(value), *colon = strrchr(text, ':');
    char *relation = colon ? strstr(colon, "<=") : NULL;
    struct budget budget = {.text = value};

    array_push(&options->owned_text, text);
    if (relation) {
        *colon = *relation = '\0';
        budget.name = text_trim(text);
        budget.metric = text_trim(colon + 1);
    }
    if (!relation || !*budget.name || !*budget.metric) {
        log_error("'%s' is not a budget; write --budget 'NAME:METRIC<=N' in quotes, such as "
                  "'parse:allocs<=0'",
                  value);
        return false;
    }
    if (!parse_budget_limit(&budget, text_trim(relation + 2))) {
        log_error("the budget '%s' does not end in an amount; give a whole number, or a size such "
                  "as 4KiB for alloc_bytes, or a time such as 50ms for cpu",
                  value);
        return false;
    }
    array_push(&options->run.statistics.budgets, budget);
    return true;
}

static bool fit_together(const struct options *options)
{
    const struct statistics_options *statistics = &options->run.statistics;
    bool prints_profile = false, prints_view = options->action == ACTION_TOP;
    bool prints_statistics = statistics->path && sink_is_standard_output(statistics->path);

    array_for_each (output, &options->named_outputs)
        prints_profile |= sink_is_standard_output(output->path);
    if (statistics->is_shared && !options->run.command)
        log_error(
            "only a launched command can be given its statistics; use `--share-stats -- COMMAND`");
    else if (statistics->has_on_limit && !statistics->heap_limit)
        log_error("--on-limit has no limit to act on; add --heap-limit SIZE");
    else if (statistics->budgets.count && options->run.frames != FRAMES_MIXED)
        log_error("a budget needs every frame; leave out --frames");
    else if (prints_profile + prints_view + prints_statistics > 1)
        log_error("standard output can hold one thing only; give -o or --stats a file");
    else
        return true;
    return false;
}

/* For a whole machine a reading visits every process, and no scraper asks each second. */
static u64 default_interval(const struct options *options)
{
    bool serves_machine =
        options->action == ACTION_SERVE && options->run.target_kind == TARGET_MACHINE;

    return serves_machine ? 10 * NS_PER_SECOND : NS_PER_SECOND;
}

/* To watch a whole machine must not by itself put breakpoints into its programs. */
static bool wants_hooks(const struct options *options)
{
    const struct run_config *run = &options->run;
    const struct statistics_options *statistics = &run->statistics;

    return run->target_kind != TARGET_MACHINE || run->probes.sections.count ||
           (run->shown_events & event_bit(&heap_event)) || statistics->is_exact ||
           statistics->heap_warn || statistics->heap_limit || statistics->budgets.count;
}

bool statistics_flags_settle(struct options *options)
{
    struct statistics_options *statistics = &options->run.statistics;
    struct features *features = &options->run.kernel.features;
    struct counter_slots allocator_counters;
    bool is_shown = statistics->path || options->action != ACTION_RECORD;

    statistics->prints_table = !is_shown && (statistics->interval_ns || statistics->is_exact);
    statistics->interval_ns = statistics->interval_ns ?: default_interval(options);
    features->statistics = is_shown || statistics->prints_table || statistics->is_shared ||
                           statistics->heap_warn || statistics->heap_limit ||
                           statistics->budgets.count;
    features->allocators |= statistics->is_exact || statistics->is_shared;
    slots_init(&allocator_counters);
    array_for_each (budget, &statistics->budgets) {
        features->counter_stacks |= strcmp(budget->metric, "cpu") != 0;
        features->allocators |= slots_find(&allocator_counters, budget->metric) != NO_SLOT;
    }
    /* The calls show that a frame was entered, also one that did nothing. */
    if (statistics->budgets.count && spec_has(&options->run.probes, SECTION_FRAME))
        options->run.open_events |= event_bit(&calls_event);
    if (features->statistics)
        options->run.open_events |= event_bit(&cpu_event) | event_bit(&objects_event);
    if (features->statistics && wants_hooks(options)) {
        spec_add_hooks(&options->run.probes,
                       HOOK_FOR_STATISTICS | (statistics->budgets.count ? HOOK_FOR_BUDGETS : 0) |
                           (statistics->is_exact || features->counter_stacks ? HOOK_FOR_EXACT : 0));
    }
    return fit_together(options);
}
