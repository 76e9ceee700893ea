#include "cli/options.h"

#include "base/log.h"
#include "base/text.h"
#include "cli/destinations.h"
#include "cli/statistics_flags.h"
#include "base/units.h"

#include <getopt.h>
#include <limits.h>
#include <stdio.h>

#define DEFAULT_FREQUENCY 99
#define DEFAULT_MAX_OVERHEAD 5
#define DEFAULT_HEAP_SAMPLE (512 * 1024ULL)
#define MAX_FREQUENCY 10000
#define FIRST_LONG_ONLY 256

struct flag {
    const char *name;
    const char *value; /* its name in the help; null if it takes none */
    bool (*parse)(struct options *options, const char *value);
    const char *help;
    char letter;
    bool is_list; /* `parse` gets each of the items between commas */
    bool suits_doctor;
};

static int find_word(const char *word, const char *const *words, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (strcasecmp(word, words[i]) == 0)
            return (int)i;
    return -1;
}

static bool parse_pid(struct options *options, const char *value)
{
    u64 pid;

    if (!units_parse_count(value, &pid) || !pid || pid > INT_MAX) {
        log_error("'%s' is not a pid; give -p a number, as `pgrep NAME` prints", value);
        return false;
    }
    array_for_each (known, &options->pids)
        if (*known == (pid_t)pid)
            return true;
    array_push(&options->pids, (pid_t)pid);
    return true;
}

static bool parse_one_name(const char **kept, const char *value, const char *flag)
{
    if (*kept || !*value)
        log_error("%s takes one name; %s", flag,
                  *kept ? "run a tracer for each" : "give it one that is not empty");
    else
        *kept = value;
    return *kept == value;
}

static bool parse_container(struct options *options, const char *value)
{
    return parse_one_name(&options->container, value, "--container");
}

static bool parse_cgroup(struct options *options, const char *value)
{
    return parse_one_name(&options->cgroup, value, "--cgroup");
}

static bool parse_children(struct options *options, const char *value)
{
    (void)value;
    return options->follows_children = true;
}

static bool parse_duration(struct options *options, const char *value)
{
    if (units_parse_duration(value, &options->duration_ns) && options->duration_ns)
        return true;
    log_error("'%s' is not a duration; give -d a time above zero, such as 500ms, 30s, 5m or 10",
              value);
    return false;
}

static bool parse_frequency(struct options *options, const char *value)
{
    u64 frequency;

    if (!units_parse_count(value, &frequency) || !frequency || frequency > MAX_FREQUENCY) {
        log_error("'%s' is not a frequency; give -F a whole number from 1 to %d", value,
                  MAX_FREQUENCY);
        return false;
    }
    options->frequency = frequency;
    return true;
}

static bool parse_event(struct options *options, const char *value)
{
    int event = find_word(value, event_names, EVENT_COUNT);

    if (event < 0)
        log_error("'%s' is not an event that this tracer records; give -e cpu, wall, calls, heap, "
                  "rss or vmem",
                  value);
    else
        options->events[event] = true;
    return event >= 0;
}

static bool parse_probes(struct options *options, const char *value)
{
    return spec_read_file(&options->probes, value);
}

static bool parse_function(struct options *options, const char *value)
{
    return spec_add_function(&options->probes, value);
}

static bool parse_overhead(struct options *options, const char *value)
{
    if (units_parse_percent(value, &options->max_overhead) && options->max_overhead > 0)
        return true;
    log_error("'%s' is not a share of CPU time; give --max-overhead a percentage above 0 and up to "
              "100, such as 5%%",
              value);
    return false;
}

static bool parse_heap_sample(struct options *options, const char *value)
{
    if (units_parse_size(value, &options->heap_sample) && options->heap_sample <= MAX_HEAP_SAMPLE)
        return true;
    log_error("'%s' is not a size to sample by; give --heap-sample 0 for every allocation, or up "
              "to 1GiB, such as 64KiB",
              value);
    return false;
}

static bool parse_heap_objects(struct options *options, const char *value)
{
    (void)value;
    return options->heap_objects = true;
}

static bool parse_allocs_only(struct options *options, const char *value)
{
    (void)value;
    return options->probes.ignores_frees = true;
}

static bool parse_output(struct options *options, const char *value)
{
    array_push(&options->named_outputs, {.path = value});
    return true;
}

static bool parse_format(struct options *options, const char *value)
{
    char *names = format_list_names();

    options->format = format_named(value);
    if (!options->format)
        log_error("'%s' is not a format; give --format one of %s", value, names);
    free(names);
    return options->format;
}

static bool parse_frames(struct options *options, const char *value)
{
    static const char *const choices[] = {
        [FRAMES_MIXED] = "mixed", [FRAMES_SCRIPT] = "script", [FRAMES_NATIVE] = "native"};
    int choice = find_word(value, choices, COUNT_OF(choices));

    if (choice < 0)
        log_error("'%s' is not a choice of frames; give --frames mixed, script or native", value);
    options->frames = choice;
    return choice >= 0;
}

static bool parse_group(struct options *options, const char *value)
{
    static const char *const labels[] = {"container", "process", "pid",   "thread",   "tid",
                                         "context",   "phase",   "state", "category", "instance"};
    int label = find_word(value, labels, COUNT_OF(labels));
    struct buffer all = {0};

    for (size_t i = 0; i < COUNT_OF(labels); i++)
        buffer_printf(&all, "%s%s", i ? ", " : "", labels[i]);
    if (label < 0)
        log_error("'%s' is not a label; give --group-by any of %s", value, buffer_text(&all));
    else
        array_push(&options->grouping.keys, labels[label]);
    buffer_free(&all);
    return label >= 0;
}

static bool parse_verbose(struct options *options, const char *value)
{
    (void)options, (void)value;
    log_set_verbose(true);
    return true;
}

static bool parse_help(struct options *options, const char *value)
{
    (void)value;
    options->action = ACTION_HELP;
    return true;
}

static const struct flag flags[] = {
    {"pid", "PID[,PID...]", parse_pid, "running processes, with all their threads", 'p', true,
     true},
    {"children", NULL, parse_children, "and their descendants, also later ones", 0, false, false},
    {"container", "NAME_OR_ID", parse_container, "all processes of a container", 'c', false, false},
    {"cgroup", "PATH", parse_cgroup, "all processes of a systemd unit or a Kubernetes pod", 0,
     false, false},
    {"duration", "TIME", parse_duration,
     "500ms, 30s, 5m, or seconds (default: until Ctrl-C or the end)", 'd', false, false},
    {"frequency", "HZ", parse_frequency, "ticks per second of CPU time, up to 10000 (default: 99)",
     'F', false, false},
    {"event", "LIST", parse_event, "what to record: cpu (default), wall, calls, heap, rss, vmem",
     'e', true, false},
    {"output", "FILE", parse_output,
     "repeatable; .pb.gz, .pprof, .folded or .html; - is standard output", 'o', false, false},
    {"format", "FORMAT", parse_format, "pprof, folded or html, for an output with no such ending",
     0, false, false},
    {"frames", "CHOICE", parse_frames, "mixed (default), script or native", 0, false, false},
    {"group-by", "LABELS", parse_group,
     "labels such as thread or context at the root of folded and HTML stacks", 0, true, false},
    {"probes", "FILE", parse_probes, "describe an interpreter by its enter and return points", 0,
     false, false},
    {"func", "[BINARY:]SYMBOL", parse_function,
     "count and time a native function; repeatable; implies -e calls", 0, false, false},
    {"max-overhead", "PERCENT", parse_overhead,
     "detach probes that cost more (default: 5%; for a command 100%)", 0, false, false},
    {"heap-sample", "SIZE", parse_heap_sample,
     "mean bytes between heap samples (default: 512KiB); 0 records all", 0, false, false},
    {"heap-objects", NULL, parse_heap_objects, "also watch the interpreter's own object allocator",
     0, false, false},
    {"heap-allocs-only", NULL, parse_allocs_only, "watch no frees: cheaper, but shows no leaks", 0,
     false, false},
    {"stats", "FILE", parse_stats,
     "statistics by context and thread, as JSON Lines; - is standard output", 0, false, false},
    {"stats-interval", "TIME", parse_stats_interval,
     "how often (default: 1s); without --stats, prints a table", 0, false, false},
    {"exact", NULL, parse_exact, "also count each allocation and message, which is costly", 0,
     false, false},
    {"instance", "ID", parse_instance, "a name for this run, in statistics, warnings and labels", 0,
     false, false},
    {"heap-warn", "SIZE", parse_heap_warn, "warn when a context's heap grows past this", 0, false,
     false},
    {"heap-limit", "SIZE", parse_heap_limit, "the same, then do --on-limit, and exit with 3", 0,
     false, false},
    {"on-limit", "ACTION", parse_on_limit,
     "report (default), snapshot, or a signal such as SIGUSR1", 0, false, false},
    {"budget", "NAME:METRIC<=N", parse_budget,
     "exit with 3 if a context or function uses more; repeatable", 0, false, false},
    {"share-stats", NULL, parse_share_stats,
     "let the command read its own counters through tracer.h", 0, false, false},
    {"verbose", NULL, parse_verbose, "show details, and the verifier's log if loading fails", 'v',
     false, true},
    {"help", NULL, parse_help, "show this help", 'h', false, true},
};

void options_print_help(void)
{
    puts("Usage: tracer [OPTIONS] -p PID[,PID...]      profile running programs\n"
         "       tracer [OPTIONS] -- COMMAND [ARG...]  launch one, and profile all its processes\n"
         "       tracer [OPTIONS] -c NAME              profile a container\n"
         "       tracer top [OPTIONS] TARGET           watch contexts, threads and functions live\n"
         "       tracer doctor [-p PID]                say what works here, and how to mend the "
         "rest\n"
         "\n"
         "Says which native and script functions use the CPU and the memory of a running program.\n"
         "Without -o, it writes a pprof file and an HTML flame graph to the current folder.\n"
         "\n"
         "Options:");
    for (const struct flag *flag = flags; flag < flags + COUNT_OF(flags); flag++) {
        char *form = alloc_printf("--%s %s", flag->name, flag->value ? flag->value : "");

        printf("  %c%c%c %-24s %s\n", flag->letter ? '-' : ' ', flag->letter ? flag->letter : ' ',
               flag->letter ? ',' : ' ', form, flag->help);
        free(form);
    }
    puts("\nExamples:\n"
         "  sudo tracer -p 4242 -d 30s\n"
         "  sudo tracer -p 4242 -e rss,vmem\n"
         "  sudo tracer -o app.html -F 999 -- python3 app.py");
}

static bool apply(struct options *options, const struct flag *flag, const char *value)
{
    if (options->action == ACTION_DOCTOR && !flag->suits_doctor) {
        log_error("doctor records nothing, so --%s does not apply; leave it out", flag->name);
        return false;
    }
    if (flag->parse == parse_heap_sample || flag->parse == parse_heap_objects ||
        flag->parse == parse_allocs_only)
        options->heap_flag = flag->name;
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
    for (const struct flag *flag = flags; flag < flags + COUNT_OF(flags); flag++)
        if (code_of(flag) == code)
            return flag;
    return NULL;
}

/* Stops at the first word that is no flag. Sets `after_dashes` if "--" came before it. */
static bool parse_flags(struct options *options, int count, char **arguments, bool *after_dashes)
{
    struct option long_forms[COUNT_OF(flags) + 1] = {0};
    char letters[2 * COUNT_OF(flags) + 3] = "+:", *end = letters + 2;

    for (size_t i = 0; i < COUNT_OF(flags); i++) {
        long_forms[i] =
            (struct option){flags[i].name, flags[i].value != NULL, NULL, code_of(&flags[i])};
        if (flags[i].letter)
            *end++ = flags[i].letter;
        if (flags[i].letter && flags[i].value)
            *end++ = ':';
    }
    for (optind = 0;;) {
        const char *word = arguments[MAX(optind, 1)];
        int code = getopt_long(count, arguments, letters, long_forms, NULL);
        const struct flag *flag = flag_with_code(code);

        if (code == -1) {
            *after_dashes = word && strcmp(word, "--") == 0;
            return true;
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
    options->command = *rest ? rest : NULL;

    int kinds =
        !!options->command + !!options->pids.count + !!options->container + !!options->cgroup;

    if (options->command && options->action == ACTION_DOCTOR)
        log_error("doctor launches nothing; start the program, then use `tracer doctor -p PID`");
    else if (kinds > 1)
        log_error(
            "there are two targets; give one of -p PID, -c NAME, --cgroup PATH and `-- COMMAND`");
    else if (!kinds && options->action != ACTION_DOCTOR)
        log_error(
            "there is no target; give -p PID, -c NAME or `-- COMMAND`, or see `tracer --help`");
    else
        return true;
    return false;
}

static bool settle_events(struct options *options)
{
    struct features *features = &options->features;
    bool *events = options->events, has_functions = spec_has(&options->probes, SECTION_FUNCTION);

    if (events[EVENT_CALLS] && !has_functions && !spec_has(&options->probes, SECTION_FRAME)) {
        log_error("-e calls has nothing to count; add --func SYMBOL, or --probes with a [frame]");
        return false;
    }
    events[EVENT_CALLS] |= has_functions;
    events[EVENT_CPU] |= !memchr(events, true, sizeof(options->events));
    *features = (struct features){.heap_sample = options->heap_sample,
                                  .script_frames = options->frames != FRAMES_NATIVE,
                                  .count_calls = events[EVENT_CALLS],
                                  .capture_at_calls = has_functions,
                                  .allocators = events[EVENT_HEAP],
                                  .heap = events[EVENT_HEAP],
                                  .rss = events[EVENT_RSS],
                                  .vmem = events[EVENT_VMEM],
                                  .wall = events[EVENT_WALL],
                                  .cgroup = options->cgroup != NULL};
    if (!statistics_flags_settle(options))
        return false;
    if (options->heap_flag && !events[EVENT_HEAP] &&
        !(features->allocators && options->heap_objects)) {
        log_error("--%s applies to the heap, which is not recorded; add -e heap",
                  options->heap_flag);
        return false;
    }
    if (!features->allocators && spec_has(&options->probes, SECTION_ALLOC))
        log_info("[alloc] and [free] are probed only with -e heap or --exact");
    if (features->allocators)
        spec_add_allocators(&options->probes, options->heap_objects);
    else
        spec_remove(&options->probes, SECTION_ALLOC);
    if (!features->allocators || options->probes.ignores_frees)
        spec_remove(&options->probes, SECTION_FREE);
    features->has_probes = options->probes.sections.count > 0;
    if (!options->max_overhead)
        options->max_overhead = options->command ? 100 : DEFAULT_MAX_OVERHEAD;
    spec_finish(&options->probes);
    return true;
}

bool options_parse(struct options *options, int count, char **arguments)
{
    bool after_dashes;

    *options = (struct options){.frequency = DEFAULT_FREQUENCY, .heap_sample = DEFAULT_HEAP_SAMPLE};
    if (count > 1 && strcmp(arguments[1], "doctor") == 0)
        options->action = ACTION_DOCTOR;
    if (count > 1 && strcmp(arguments[1], "top") == 0)
        options->action = ACTION_TOP;
    if (options->action != ACTION_RECORD)
        count--, arguments++;
    if (!parse_flags(options, count, arguments, &after_dashes))
        return false;
    if (options->action == ACTION_HELP)
        return true;
    return take_target(options, arguments + optind, after_dashes) &&
           (options->action == ACTION_DOCTOR ||
            (settle_events(options) && destinations_choose(options)));
}

void options_free(struct options *options)
{
    array_for_each (text, &options->owned_text)
        free(*text);
    array_free(&options->owned_text);
    array_free(&options->pids);
    array_free(&options->statistics.budgets);
    array_free(&options->named_outputs);
    array_free(&options->outputs);
    spec_free(&options->probes);
    array_free(&options->grouping.keys);
}
