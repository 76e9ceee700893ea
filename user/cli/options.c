#include "cli/options.h"

#include "base/log.h"
#include "base/units.h"
#include "cli/destinations.h"
#include "cli/flags.h"
#include "event/events.h"

#include <getopt.h>

#define DEFAULT_MAX_OVERHEAD 5
#define DUMP_FREQUENCY 499
#define DEFAULT_HEAP_SAMPLE (512 * 1024ULL)

/* In percent. Interrupts are off during a tick, so this holds whatever the bound is. */
#define MAX_TICK_SHARE 20

#define FIRST_LONG_ONLY 256
#define NOT_A_FLAG 1 /* getopt's code for any other word */

static const char *const subcommands[] = {[ACTION_TOP] = "top",
                                          [ACTION_SERVE] = "serve",
                                          [ACTION_DUMP] = "dump",
                                          [ACTION_DOCTOR] = "doctor",
                                          [ACTION_REPORT] = "report"};

static bool only_prints(const struct options *options)
{
    return options->action == ACTION_HELP || options->action == ACTION_VERSION;
}

static bool apply(struct options *options, const struct flag *flag, const char *value)
{
    if (!only_prints(options) && !(flag->uses & 1U << options->action)) {
        if (flag->uses == REPORT)
            log_error(
                "--%s applies to files that are already recorded; use it with `tracer report`",
                flag->name);
        else if (flag->uses == SERVE)
            log_error("--%s applies to the HTTP server; use it with `tracer serve`", flag->name);
        else if (flag->uses == DUMP)
            log_error(
                "--%s applies to a dump; use it with `tracer dump`, or choose a format with -o",
                flag->name);
        else if (RECORDING & 1U << options->action)
            log_error("--%s does not apply to `tracer %s`; leave it out, or record without `%s`",
                      flag->name, subcommands[options->action], subcommands[options->action]);
        else
            log_error("%s records nothing, so --%s does not apply; leave it out",
                      subcommands[options->action], flag->name);
        return false;
    }
    if (flag->uses & NEEDS_HEAP)
        options->heap_flag = flag->name;
    if (!flag->parse)
        return *((bool *)options + flag->switch_at) = true;
    if (!flag->is_list)
        return flag->parse(options, value);

    char *rest = alloc_text(value);

    array_push(&options->owned_text, rest);
    for (char *item; (item = strsep(&rest, ","));)
        if (!flag->parse(options, item))
            return false;
    return true;
}

static int code_of(const struct flag *flag)
{
    return flag->letter ? flag->letter : FIRST_LONG_ONLY + (int)(flag - flags);
}

static const struct flag *flag_with_code(int code)
{
    for (const struct flag *flag = flags; flag < flags + flag_count; flag++)
        if (code_of(flag) == code)
            return flag;
    return NULL;
}

/* Stops at the first word that is no flag, and sets `after_dashes` if "--" came before it. The
 * files of `report` may stand between its flags. */
static bool parse_flags(struct options *options, int count, char **arguments, bool *after_dashes)
{
    struct option long_forms[flag_count + 1];
    char letters[2 * flag_count + 3];
    char *end = stpcpy(letters, options->action == ACTION_REPORT ? "-:" : "+:");

    for (size_t i = 0; i < flag_count; i++) {
        long_forms[i] =
            (struct option){flags[i].name, flags[i].value != NULL, NULL, code_of(&flags[i])};
        if (flags[i].letter)
            *end++ = flags[i].letter;
        if (flags[i].letter && flags[i].value)
            *end++ = ':';
    }
    long_forms[flag_count] = (struct option){0};
    *end = '\0';
    for (optind = 0;;) {
        const char *word = arguments[MAX(optind, 1)];
        int code = getopt_long(count, arguments, letters, long_forms, NULL);
        const struct flag *flag = flag_with_code(code);

        if (code == -1) {
            *after_dashes = word && strcmp(word, "--") == 0;
            return true;
        }
        if (code == NOT_A_FLAG) {
            array_push(&options->report.files, optarg);
            continue;
        }
        if (code == ':')
            log_error("%s needs a value; see `tracer --help`", word);
        else if (!flag)
            log_error("'%s' is not an option; see `tracer --help`", word);
        if (!flag || !apply(options, flag, optarg))
            return false;
    }
}

static bool take_target(struct options *options, char **rest, bool after_dashes)
{
    u64 number;

    if (*rest && !after_dashes) {
        if (units_parse_count(*rest, &number))
            log_error("'%s' is not an option; for a pid, write -p %s", *rest, *rest);
        else
            log_error("'%s' is not an option or a subcommand; to launch it, write `-- %s`", *rest,
                      *rest);
        return false;
    }
    options->run.command = *rest ? rest : NULL;
    if (options->run.command && !target_flags_choose(options, TARGET_COMMAND))
        return false;
    if (options->run.command &&
        (options->action == ACTION_DOCTOR || options->action == ACTION_DUMP))
        log_error("%s launches nothing; start the program, then use `tracer %s -p PID`",
                  subcommands[options->action], subcommands[options->action]);
    else if (!options->run.target_kind && options->action != ACTION_DOCTOR)
        log_error("there is no target; give -p PID, -n NAME, -c NAME or `-- COMMAND`, or see "
                  "`tracer --help`");
    else
        return true;
    return false;
}

static bool take_files(struct options *options, char **rest)
{
    struct report_options *report = &options->report;

    for (; *rest; rest++)
        array_push(&report->files, *rest);
    if (!report->files.count)
        log_error("there is no profile to report on; give a pprof or folded file, or - for "
                  "standard input");
    else if (report->normalizes && !report->bases.count)
        log_error("--normalize has no base to scale; add --base FILE");
    else if (report->has_gate && !report->bases.count)
        log_error("--fail-above has nothing to compare with; add --base FILE");
    else
        return true;
    return false;
}

static bool settle_events(struct options *options)
{
    struct run_config *run = &options->run;
    bool has_functions = spec_has(&run->probes, SECTION_FUNCTION);

    if ((run->shown_events & event_bit(&calls_event)) && !has_functions &&
        !spec_has(&run->probes, SECTION_FRAME)) {
        log_error("-e calls has nothing to count; add --func SYMBOL, or --probes with a [frame]");
        return false;
    }
    run->shown_events |= has_functions ? event_bit(&calls_event) : 0;
    run->open_events = run->shown_events = run->shown_events ?: event_bit(event_list[0]);
    run->kernel.features.capture_at_calls = has_functions;
    if (!statistics_flags_settle(options))
        return false;
    events_require(run->open_events, &run->kernel);
    return true;
}

static bool settle_probes(struct options *options)
{
    struct features *features = &options->run.kernel.features;
    struct probe_spec *probes = &options->run.probes;
    const struct statistics_options *statistics = &options->run.statistics;

    if (options->heap_flag && !features->heap &&
        !(features->allocators && probes->watches_objects)) {
        log_error("--%s applies to the heap, which is not recorded; add -e heap",
                  options->heap_flag);
        return false;
    }
    if (!features->allocators && spec_has(probes, SECTION_ALLOC))
        log_info("[alloc] and [free] are probed only with -e heap or --exact");
    if (features->allocators)
        spec_add_allocators(probes);
    else
        spec_remove(probes, SECTION_ALLOC);
    if (!features->allocators || probes->ignores_frees)
        spec_remove(probes, SECTION_FREE);
    if (features->heap)
        spec_add_slow_paths(probes);
    probes->allows_windows =
        features->heap && features->heap_sample && !statistics->is_exact &&
        !statistics->is_shared && !statistics->budgets.count &&
        !spec_sections(probes, 1U << SECTION_FRAME | 1U << SECTION_CONTEXT | 1U << SECTION_PHASE |
                                   1U << SECTION_COUNTER | 1U << SECTION_FUNCTION);
    features->has_probes = probes->sections.count > 0;
    spec_finish(probes);
    return true;
}

/* Fills in what follows from the flags that were given. */
static void derive_settings(struct options *options)
{
    struct run_config *run = &options->run;
    struct kernel_options *kernel = &run->kernel;

    run->mode = (enum run_mode)options->action;
    run->follows_children |= run->target_kind != TARGET_PIDS && run->target_kind != TARGET_NAMES;
    kernel->expects_new_files = run->follows_children || run->target_kind == TARGET_NAMES;
    kernel->has_periods = run->every_ns || run->mode == RUN_SERVE;
    kernel->features.script_frames = run->frames != FRAMES_NATIVE;
    kernel->features.cgroup = run->target_kind == TARGET_CGROUPS || run->target_kind == TARGET_PODS;
    kernel->features.members = run->target_names.all.count || run->target_kind == TARGET_MACHINE;
    kernel->features.names = run->target_kind == TARGET_NAMES;
    if (!options->has_max_overhead)
        run->max_overhead = run->command ? 100 : DEFAULT_MAX_OVERHEAD;

    /* To ask for a higher rate is to accept its cost, unless a bound is given too. */
    double percent = options->has_max_overhead || kernel->frequency <= DEFAULT_FREQUENCY
                         ? MIN(run->max_overhead, MAX_TICK_SHARE)
                         : MAX_TICK_SHARE;

    kernel->tick_allowance_ns = (u64)((double)NS_PER_SECOND / kernel->frequency * percent / 100);
}

/* A dump waits for the next tick of each running thread, so its ticks come fast. */
static void settle_dump(struct run_config *run)
{
    run->kernel.frequency = DUMP_FREQUENCY;
    run->kernel.tick_allowance_ns = NS_PER_SECOND / DUMP_FREQUENCY * MAX_TICK_SHARE / 100;
    run->kernel.features.lists_threads = true;
    run->kernel.expects_new_files = false;
    run->frames = run->has_frame_choice ? run->frames : FRAMES_SCRIPT;
}

bool options_parse(struct options *options, int count, char **arguments)
{
    bool after_dashes;

    *options = (struct options){.run.kernel = {.frequency = DEFAULT_FREQUENCY,
                                               .max_walk_ns = DEFAULT_MAX_WALK_NS,
                                               .features.heap_sample = DEFAULT_HEAP_SAMPLE}};
    for (size_t action = 0; count > 1 && action < COUNT_OF(subcommands); action++)
        if (subcommands[action] && strcmp(arguments[1], subcommands[action]) == 0)
            options->action = action;
    if (options->action != ACTION_RECORD)
        count--, arguments++;
    if (!parse_flags(options, count, arguments, &after_dashes))
        return false;
    if (only_prints(options))
        return true;
    if (options->action == ACTION_REPORT)
        return take_files(options, arguments + optind) && destinations_choose(options);
    if (!take_target(options, arguments + optind, after_dashes))
        return false;
    if (options->action == ACTION_DOCTOR)
        return true;
    derive_settings(options);
    if (options->action == ACTION_DUMP) {
        settle_dump(&options->run);
        return true;
    }
    return settle_events(options) && settle_probes(options) && period_flags_settle(options) &&
           destinations_choose(options);
}

void options_free(struct options *options)
{
    array_for_each (text, &options->owned_text)
        free(*text);
    array_free(&options->owned_text);
    array_free(&options->run.pids);
    array_free(&options->run.target_names.all);
    array_free(&options->run.access.allowed_users);
    array_free(&options->report.files);
    array_free(&options->report.bases);
    array_free(&options->run.statistics.budgets);
    array_free(&options->named_outputs);
    array_free(&options->run.outputs);
    spec_free(&options->run.probes);
    array_free(&options->run.grouping.keys);
    array_free(&options->run.filter.conditions);
    array_free(&options->report.symbol_folders);
}
