#include "cli/flags.h"

#include "base/log.h"
#include "binary/debuginfod.h"
#include "base/units.h"

static int find_word(const char *word, const char *const *words, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (strcasecmp(word, words[i]) == 0)
            return (int)i;
    return -1;
}

static bool parse_duration(struct options *options, const char *value)
{
    if (units_parse_duration(value, &options->run.duration_ns) && options->run.duration_ns)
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
    options->run.kernel.frequency = frequency;
    return true;
}

static bool parse_event(struct options *options, const char *value)
{
    for (size_t i = 0; i < event_count; i++)
        if (strcasecmp(value, event_list[i]->name) == 0)
            return options->run.shown_events |= 1U << i;

    SCOPED char *names = event_list_names("", " or ");

    log_error("'%s' is not an event that this tracer records; give -e %s", value, names);
    return false;
}

static bool parse_probes(struct options *options, const char *value)
{
    return spec_read_file(&options->run.probes, value);
}

static bool parse_function(struct options *options, const char *value)
{
    return spec_add_function(&options->run.probes, value);
}

static bool parse_overhead(struct options *options, const char *value)
{
    if (units_parse_percent(value, &options->run.max_overhead) && options->run.max_overhead > 0)
        return options->has_max_overhead = true;
    log_error("'%s' is not a share of CPU time; give --max-overhead a percentage above 0 and up to "
              "100, such as 5%%",
              value);
    return false;
}

static bool parse_walk_time(struct options *options, const char *value)
{
    const u64 shortest = 10000, longest = 100000000;

    if (units_parse_duration(value, &options->run.kernel.max_walk_ns) &&
        options->run.kernel.max_walk_ns >= shortest && options->run.kernel.max_walk_ns <= longest)
        return true;
    log_error("'%s' is not a time for one walk; give --max-walk-time from 0.01ms to 100ms", value);
    return false;
}

static bool parse_heap_sample(struct options *options, const char *value)
{
    if (units_parse_size(value, &options->run.kernel.features.heap_sample) &&
        options->run.kernel.features.heap_sample <= MAX_HEAP_SAMPLE)
        return true;
    log_error("'%s' is not a size to sample by; give --heap-sample 0 for every allocation, or up "
              "to 1GiB, such as 64KiB",
              value);
    return false;
}

static bool parse_output(struct options *options, const char *value)
{
    array_push(&options->named_outputs, {.path = value});
    return true;
}

static bool parse_format(struct options *options, const char *value)
{
    SCOPED char *names = format_list_names();

    options->format = format_named(value);
    if (!options->format)
        log_error("'%s' is not a format; give --format one of %s", value, names);
    return options->format;
}

static bool parse_frames(struct options *options, const char *value)
{
    static const char *const choices[] = {
        [FRAMES_MIXED] = "mixed", [FRAMES_SCRIPT] = "script", [FRAMES_NATIVE] = "native"};
    int choice = find_word(value, choices, COUNT_OF(choices));

    if (choice < 0)
        log_error("'%s' is not a choice of frames; give --frames mixed, script or native", value);
    options->run.frames = choice;
    options->run.has_frame_choice = true;
    return choice >= 0;
}

static bool parse_group(struct options *options, const char *value)
{
    static const char *const labels[] = {
        "namespace", "pod",   "container", "unit",     "process",  "pid",  "thread", "tid",
        "context",   "phase", "state",     "category", "instance", "task", "tier",   "class"};
    int label = find_word(value, labels, COUNT_OF(labels));
    SCOPED struct buffer all = {0};

    if (options->action == ACTION_REPORT) { /* other programs have labels of their own */
        array_push(&options->run.grouping.keys, value);
        return true;
    }
    for (size_t i = 0; i < COUNT_OF(labels); i++)
        buffer_printf(&all, "%s%s", i ? ", " : "", labels[i]);
    if (label < 0)
        log_error("'%s' is not a label; give --group-by any of %s", value, buffer_text(&all));
    else
        array_push(&options->run.grouping.keys, labels[label]);
    return label >= 0;
}

static bool parse_filter(struct options *options, const char *value)
{
    const char *sign = strchr(value, '=');
    bool is_negated = sign && sign > value && sign[-1] == '!';

    if (!sign || sign - is_negated == value) {
        log_error("'%s' is not a filter; give --filter LABEL=VALUE or LABEL!=VALUE, such as "
                  "thread=MainThread",
                  value);
        return false;
    }

    char *key = alloc_printf("%.*s", (int)(sign - is_negated - value), value);

    array_push(&options->owned_text, key);
    array_push(&options->run.filter.conditions, {key, sign + 1, is_negated});
    return true;
}

static bool parse_gate(struct options *options, const char *value)
{
    if (units_parse_percent(value, &options->report.gate_percent))
        return options->report.has_gate = true;
    log_error("'%s' is not a share; give --fail-above a percentage up to 100, such as 10%%", value);
    return false;
}

static bool parse_base(struct options *options, const char *value)
{
    array_push(&options->report.bases, value);
    return true;
}

static bool parse_symbols(struct options *options, const char *value)
{
    array_push(&options->report.symbol_folders, value);
    return true;
}

static bool parse_debuginfod(struct options *options, const char *value __attribute__((unused)))
{
    return options->run.uses_debuginfod = debuginfod_is_usable();
}

static bool parse_sample_type(struct options *options, const char *value)
{
    options->report.sample_type = value;
    return true;
}

static bool parse_version(struct options *options, const char *value)
{
    (void)value;
    options->action = ACTION_VERSION;
    return true;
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

const struct flag flags[] = {
    {"pid", "PID[,PID...]", parse_pid, "running processes, with all their threads", 'p', true,
     RECORDING | DUMP | DOCTOR, 0},
    {"children", NULL, NULL, "and their descendants, also later ones", 0, false, RECORDING | DUMP,
     offsetof(struct options, run.follows_children)},
    {"name", "NAME", parse_name, "all processes with this name, also later ones; repeatable", 'n',
     false, RECORDING | DUMP, 0},
    {"container", "NAME_OR_ID", parse_container, "all processes of a container; repeatable", 'c',
     false, RECORDING | DUMP, 0},
    {"pod", "[NAMESPACE/]NAME", parse_pod, "all processes of a Kubernetes pod; repeatable", 0,
     false, RECORDING | DUMP, 0},
    {"cgroup", "PATH", parse_cgroup, "all processes of a cgroup or a systemd unit; repeatable", 0,
     false, RECORDING | DUMP, 0},
    {"all", NULL, parse_all, "the whole machine", 0, false, RECORDING | DUMP, 0},
    {"duration", "TIME", parse_duration,
     "500ms, 30s, 5m, or seconds (default: until Ctrl-C or the end)", 'd', false, RECORDING, 0},
    {"frequency", "HZ", parse_frequency, "ticks per second of CPU time, up to 10000 (default: 99)",
     'F', false, RECORDING, 0},
    {"event", "LIST", parse_event, "what to record: ", 'e', true, RECORDING, 0},
    {"output", "FILE", parse_output,
     "repeatable; .pb.gz, .folded, .html, .svg, .speedscope.json, .trace.json, -", 'o', false,
     WRITING | REPORT, 0},
    {"format", "FORMAT", parse_format,
     "pprof, folded, html, svg, speedscope or trace, where no ending tells", 0, false,
     WRITING | REPORT, 0},
    {"every", "TIME", parse_every, "write a timestamped profile for each period, such as 60s", 0,
     false, PLAIN, 0},
    {"keep", "N", parse_keep, "with --every: delete all but the last N periods of this run", 0,
     false, PLAIN, 0},
    {"frames", "CHOICE", parse_frames, "mixed (default), script or native", 0, false,
     RECORDING | DUMP, 0},
    {"group-by", "LABELS", parse_group,
     "labels such as thread or context at the root of each stack", 0, true, RECORDING | REPORT, 0},
    {"filter", "LABEL=VALUE", parse_filter,
     "keep only those samples, or with != the others; repeatable", 0, false,
     RECORDING | DUMP | REPORT, 0},
    {"lines", NULL, NULL, "a frame for each line, in formats that have no lines of their own", 0,
     false, WRITING | REPORT, offsetof(struct options, run.grouping.splits_lines)},
    {"debuginfod", NULL, parse_debuginfod, "fetch missing debug files from DEBUGINFOD_URLS", 0,
     false, RECORDING | DUMP | REPORT, 0},
    {"probes", "FILE", parse_probes, "describe an interpreter by its enter and return points", 0,
     false, RECORDING, 0},
    {"func", "[BINARY:]SYMBOL", parse_function,
     "count and time a native function; repeatable; implies -e calls", 0, false, RECORDING, 0},
    {"max-overhead", "PERCENT", parse_overhead,
     "what each event may cost (default: 5%; for a command 100%)", 0, false, RECORDING, 0},
    {"max-walk-time", "TIME", parse_walk_time, "cut a stack walk after this long (default: 1.7ms)",
     0, false, RECORDING, 0},
    {"heap-sample", "SIZE", parse_heap_sample,
     "mean bytes between heap samples (default: 512KiB); 0 records all", 0, false,
     RECORDING | NEEDS_HEAP, 0},
    {"heap-objects", NULL, NULL, "also watch the interpreter's own object allocator", 0, false,
     RECORDING | NEEDS_HEAP, offsetof(struct options, run.probes.watches_objects)},
    {"heap-allocs-only", NULL, NULL, "watch no frees: cheaper, but shows no leaks", 0, false,
     RECORDING | NEEDS_HEAP, offsetof(struct options, run.probes.ignores_frees)},
    {"stats", "FILE", parse_stats,
     "statistics by context and thread, as JSON Lines; - is standard output", 0, false, RECORDING,
     0},
    {"stats-interval", "TIME", parse_stats_interval,
     "how often (default: 1s); without --stats, prints a table", 0, false, RECORDING, 0},
    {"exact", NULL, NULL, "also count each allocation and message, which is costly", 0, false,
     RECORDING, offsetof(struct options, run.statistics.is_exact)},
    {"instance", "ID", parse_instance, "a name for this run, in statistics, warnings and labels", 0,
     false, RECORDING, 0},
    {"heap-warn", "SIZE", parse_heap_warn, "warn when a context's heap grows past this", 0, false,
     RECORDING, 0},
    {"heap-limit", "SIZE", parse_heap_limit, "the same, then do --on-limit, and exit with 3", 0,
     false, RECORDING, 0},
    {"on-limit", "ACTION", parse_on_limit,
     "report (default), snapshot, or a signal such as SIGUSR1", 0, false, RECORDING, 0},
    {"budget", "NAME:METRIC<=N", parse_budget,
     "exit with 3 if a context or function uses more; repeatable", 0, false, WRITING, 0},
    {"share-stats", NULL, NULL, "let the command read its own counters through tracer.h", 0, false,
     RECORDING, offsetof(struct options, run.statistics.is_shared)},
    {"listen", "ADDR:PORT", parse_listen, "serve: where to listen (default: 127.0.0.1:6060)", 0,
     false, SERVE, 0},
    {"token-file", "FILE", parse_token_file,
     "serve: holds the bearer token; needed beyond loopback", 0, false, SERVE, 0},
    {"allow-user", "NAME", parse_allow_user,
     "serve: lets this local user connect without a token; repeatable", 0, false, SERVE, 0},
    {"json", NULL, NULL, "dump: print JSON", 0, false, DUMP,
     offsetof(struct options, run.wants_json)},
    {"base", "FILE", parse_base, "report: show what changed since this profile; repeatable", 0,
     false, REPORT, 0},
    {"normalize", NULL, NULL, "report: scale the base to the same total, to compare shares", 0,
     false, REPORT, offsetof(struct options, report.normalizes)},
    {"fail-above", "PERCENT", parse_gate,
     "report: exit with 3 if something grew by this much of the old total", 0, false, REPORT, 0},
    {"symbols", "FOLDER", parse_symbols,
     "report: name native frames from the files in it; repeatable", 0, false, REPORT, 0},
    {"sample-type", "NAME", parse_sample_type, "report: the one to show, such as alloc_space", 0,
     false, REPORT, 0},
    {"verbose", NULL, parse_verbose, "show details, and the verifier's log if loading fails", 'v',
     false, EVERY_COMMAND, 0},
    {"version", NULL, parse_version, "show the version", 0, false, EVERY_COMMAND, 0},
    {"help", NULL, parse_help, "show this help", 'h', false, EVERY_COMMAND, 0},
};

const size_t flag_count = COUNT_OF(flags);
