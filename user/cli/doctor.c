#include "cli/options.h"

#include "base/text.h"
#include "event/events.h"
#include "kernel/abilities.h"
#include "kernel/support.h"
#include "target/perf_map.h"
#include "model/attachments.h"

#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

/* The report is doctor's result, so it goes to standard output. */
__attribute__((format(printf, 3, 4))) static void report(const char *verdict, const char *subject,
                                                         const char *format, ...)
{
    SCOPED struct buffer line = {0};
    va_list arguments;

    va_start(arguments, format);
    text_vprintf_printable(&line, format, arguments);
    va_end(arguments);
    printf("%-5s %-12s %s\n", verdict, subject, buffer_text(&line));
    fflush(stdout);
}

static bool check_requirement(const struct requirement *requirement)
{
    char finding[512];
    bool is_met = requirement->check(finding, sizeof(finding));

    report(is_met ? "ok" : "FAIL", requirement->name, "%s", finding);
    return is_met;
}

/* Takes out of `features` what this kernel can do without. */
static bool check_requirements(struct features *features)
{
    bool all_are_met = true;

    for (size_t i = 0; i < kernel_requirement_count; i++)
        all_are_met &= check_requirement(&kernel_requirements[i]);
    if (!all_are_met || !kernel_can_be_asked())
        return all_are_met;
    all_are_met = check_requirement(&kernel_features);
    features->has_probes = kernel_has_sleepable_uprobes();
    if (!features->has_probes)
        report("note", "probes", "%s", NO_PROBES);
    return all_are_met;
}

/* No process is followed yet, so the ticks record nothing. */
static bool check_ticks(struct kernel *kernel)
{
    u32 limit = kernel_max_frequency();
    bool works = !kernel_open_clocks(kernel) && !kernel_start_ticks(kernel);

    kernel_stop(kernel);
    if (!works)
        report("FAIL", "perf events", "the CPU clock cannot be opened; see the error above");
    else if (limit < MAX_FREQUENCY)
        report("note", "perf events",
               "the CPU clock works up to %u Hz; for more, raise the sysctl "
               "kernel.perf_event_max_sample_rate",
               limit);
    else
        report("ok", "perf events", "the CPU clock works up to %d Hz", MAX_FREQUENCY);
    return works;
}

static bool has_section(const struct file *file, const char *name)
{
    return elf_file_section(file->elf, name).data ||
           (file->debug.separate && elf_file_section(file->debug.separate, name).data);
}

/* In percent of its functions. A debug section may cover a few, or only point at other files. */
struct coverage {
    u64 lines;
    u64 inlined_calls;
};

static struct coverage measure_coverage(const struct files *files, struct file *file)
{
    const size_t most_tried = 200;
    size_t count = file->unwind.functions.count, tried = MIN(count, most_tried);
    struct coverage found = {0};
    struct source_place places[MAX_INLINE_DEPTH];
    u64 address;

    files_open_names(files, file);
    for (size_t i = 0; file->names.sources && i < tried; i++) {
        size_t depth =
            elf_file_address_of(file->elf, file->unwind.functions.items[i * count / tried].offset,
                                &address)
                ? source_map_find(file->names.sources, address, places)
                : 0;

        found.lines += depth && places[0].line;
        found.inlined_calls += depth && places[0].function;
    }
    file_names_close(&file->names);
    return (struct coverage){100 * found.lines / MAX(tried, 1),
                             100 * found.inlined_calls / MAX(tried, 1)};
}

static void report_file(const struct files *files, struct file *file)
{
    /* Start-up code and stubs have no lines, and are much of a small program. */
    const u64 least_percent = 20, usual_percent = 80;
    struct coverage coverage = {0};
    struct go_table go;

    if (!file->elf)
        return;
    if (has_section(file, ".debug_info") || has_section(file, ".zdebug_info"))
        coverage = measure_coverage(files, file);
    if (file->unwind.rows.count == 1)
        report(
            "note", "stacks",
            "%s has no .eh_frame, so its unwind rules are derived from its code; if stacks break "
            "there, build it with -fasynchronous-unwind-tables",
            file->path);
    go_table_read(&go, file->elf);
    if (coverage.inlined_calls >= usual_percent || go.function_count)
        report("ok", "names", "%s: functions, lines and inlined calls", file->path);
    else if (coverage.inlined_calls >= least_percent)
        report("ok", "names", "%s: functions; lines and inlined calls in %lu%% of them", file->path,
               coverage.inlined_calls);
    else if (coverage.lines >= least_percent)
        report("ok", "names",
               "%s: functions and lines, but no inlined calls; for those, keep its .dwo files "
               "where it was built, or build it with -g",
               file->path);
    else if (has_section(file, ".symtab") || has_section(file, ".gnu_debugdata"))
        report("ok", "names",
               "%s: functions; for lines, build it with -g or install its debug package",
               file->path);
    else if (file->key != VDSO_FILE_KEY)
        report("note", "names",
               "%s: exported functions only; for the rest, install its debug package", file->path);
}

static bool has_perf_map(const struct process *process)
{
    int fd = perf_map_open((pid_t)process->pid);

    return fd >= 0 && !close(fd);
}

static void report_runtimes(const struct process *process)
{
    bool has_interpreter = false;

    for (int runtime = 0; runtime < RUNTIME_COUNT; runtime++) {
        const struct interpreter *interpreter = process_interpreter(process, runtime);

        /* One with no version is only looked for inside another. */
        if (!interpreter || !interpreter->version[0])
            continue;
        has_interpreter = true;

        /* The walker of one that compiles its frames leaves little to a perf map. */
        bool needs_map =
            interpreter->advice && (interpreter->refusal || !runtimes[runtime]->compiles_frames);

        if (interpreter->caveat)
            report("note", "runtime", "%s %s", interpreter->version, interpreter->caveat);
        else if (needs_map && !has_perf_map(process))
            report("note", "runtime", "%s has no perf map, so its scripts have no names; %s",
                   interpreter->version, interpreter->advice);
        else if (process_runtime(process, runtime))
            report("ok", "runtime", "%s: script stacks%s", interpreter->version,
                   needs_map                             ? ", with no inlined calls"
                   : runtimes[runtime]->read_thread_name ? " and thread names"
                                                         : "");
        else
            report("note", "runtime", "%s %s; native stacks only", interpreter->version,
                   interpreter->refusal ?: "could not be attached yet");
    }
    if (!has_interpreter)
        report("ok", "runtime", "no known interpreter: native stacks");
}

static void report_modules(const struct files *files, const struct process *process)
{
    const struct file *previous = NULL;
    size_t anonymous = 0;

    array_for_each (module, &process->modules) {
        if (module->file && module->file != previous)
            report_file(files, module->file);
        else if (!module->file && module->mapping.inode)
            report("note", "names", "%s cannot be read as an ELF file, so its frames have no names",
                   module->mapping.path);
        anonymous += !module->mapping.path[0];
        previous = module->file;
    }
    if (anonymous && has_perf_map(process))
        report("ok", "names", "generated code: from its perf map; it needs frame pointers");
    else if (anonymous && !*process->runtime_name)
        report("note", "stacks",
               "code that no file backs, as a JIT compiler makes, needs frame pointers, and has no "
               "names unless /tmp/perf-PID.map lists it");
}

static bool check_process(struct processes *processes, pid_t pid)
{
    int fd = process_open(pid);
    char name[COMM_SIZE];

    if (fd < 0) {
        report("FAIL", "process", "%d cannot be profiled; see the error above", pid);
        return false;
    }
    close(fd);
    process_name(pid, name);
    if (!processes)
        return true;

    u64 image = kernel_track_process(processes->files->kernel, pid, 0);
    struct process *process = processes_get(processes, image, pid);
    int error = processes_scan(processes, process, process_live_thread(pid));

    if (error) {
        report("FAIL", "process", "%d (%s) cannot be read: %s; run the tracer with sudo", pid, name,
               strerror(-error));
        return false;
    }
    report("ok", "process", "%d (%s)", pid, name);
    report_runtimes(process);
    report_modules(processes->files, process);
    return true;
}

int doctor_run(const struct options *options)
{
    struct kernel_options kernel_options = {.frequency = 1,
                                            .max_walk_ns = DEFAULT_MAX_WALK_NS,
                                            .tick_allowance_ns = DEFAULT_MAX_WALK_NS,
                                            .features = {.heap_sample = MAX_HEAP_SAMPLE,
                                                         .script_frames = true,
                                                         .has_probes = true,
                                                         .capture_at_calls = true,
                                                         .statistics = true,
                                                         .counter_stacks = true,
                                                         .cgroup = true}};

    events_require(UINT32_MAX, &kernel_options);

    bool is_well = check_requirements(&kernel_options.features);
    struct kernel *kernel = is_well ? kernel_open(&kernel_options) : NULL;
    struct subscribers nobody = {0};
    struct processes processes;
    struct files files;

    if (is_well)
        report(kernel ? "ok" : "FAIL", "BPF", "%s",
               kernel ? "the programs load" : "the programs do not load; see the error above");
    is_well = kernel && check_ticks(kernel);
    if (process_paths_are_forbidden())
        report("FAIL", "sandbox", "%s", FORBIDDEN_PATHS);
    is_well &= !process_paths_are_forbidden();
    files_init(&files, kernel);
    files.reads_all_sources = true;
    processes_init(&processes, &files, &nobody);
    array_for_each (pid, &options->run.pids)
        is_well &= check_process(kernel ? &processes : NULL, *pid);
    processes_free(&processes);
    files_free(&files);
    kernel_close(kernel);
    return is_well ? EXIT_DONE : EXIT_FAILED;
}
