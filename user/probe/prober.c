#include "probe/prober.h"

#include "base/clock.h"
#include "base/log.h"
#include "kernel/contexts.h"
#include "probe/matching.h"
#include "probe/overhead.h"

#include <errno.h>
#include <stdio.h>

#define AWAITING_INTERVAL (10 * NS_PER_MS)
#define GUARDING_INTERVAL (50 * NS_PER_MS)
#define STARTING_TIME NS_PER_SECOND

/* Detaching takes the kernel a while for each probe. Past this many waiting, new children go
 * without, or a build that forks all the time would keep the tracer from ending. */
#define MAX_DETACH_BACKLOG 128

struct attached {
    const struct plan *plan;
    struct uprobe_links *links;
};

/* Uprobes belong to a thread, so they outlast an exec. */
struct probed_process {
    struct process *process;
    pid_t tid;
    bool is_named;
    bool is_starting;
    u64 since;
    section_set awaited; /* whose file is not mapped yet */
    ARRAY(struct attached) attached;
};

struct prober {
    const struct probe_spec *spec;
    struct processes *processes;
    struct kernel *kernel;
    struct planner planner;
    struct overhead overhead;
    struct interpreter interpreter;
    section_set user_sections;
    section_set optional_sections; /* allocators and hooks: the tracer's own, which a target need
                                      not have */
    struct matcher matcher;
    ARRAY(struct probed_process *) probed;
    struct probe_totals totals;
    u64 start_time;
    u64 unfollowed_forks;
    bool is_detached;
};

static struct probed_process *find(const struct prober *prober, u32 pid)
{
    array_for_each (probed, &prober->probed)
        if ((*probed)->process->pid == pid)
            return *probed;
    return NULL;
}

static void attach_plan(struct prober *prober, struct probed_process *probed,
                        const struct plan *plan)
{
    struct attached attached = {.plan = plan};
    bool matters = plan->sections & prober->user_sections;

    array_for_each (known, &probed->attached)
        if (known->plan->file == plan->file && known->plan->found_function == plan->found_function)
            return;
    array_push(&probed->attached, attached);
    if (!probed->is_named && kernel_detach_backlog(prober->kernel) > MAX_DETACH_BACKLOG) {
        prober->totals.missed_attachments += matters;
        return;
    }

    int error = kernel_attach_uprobes(prober->kernel, probed->tid, plan->file->elf->image,
                                      plan->uprobes.items, plan->uprobes.count,
                                      &probed->attached.items[probed->attached.count - 1].links);

    if (!matters)
        return;
    if (!error) {
        prober->totals.never_attached &= ~plan->sections;
        if (prober->planner.slots)
            kernel_set_counted_slots(prober->kernel, prober->planner.slots->counted |= plan->slots);
        prober->totals.late_attachments += prober->start_time != 0;
    } else if (error == -ESRCH || prober->totals.has_failed) {
        prober->totals.missed_attachments++;
    } else {
        log_error("cannot attach the probes in %s: %s; %s", plan->file->path, strerror(-error),
                  error == -EACCES || error == -EPERM ? "run it with sudo"
                                                      : "choose other points, or see -v");
        prober->totals.has_failed = true;
    }
}

/* Returns the sections that the files have. */
static section_set attach_files(struct prober *prober, struct probed_process *probed,
                                const struct file_list *files, const struct file *program)
{
    ARRAY(const struct plan *) plans = {0};
    section_set present = 0;

    array_for_each (file, &files->all) {
        const struct plan *plan =
            planner_plan(&prober->planner, *file,
                         matcher_sections_for(&prober->matcher, *file, *file == program), 0);

        prober->totals.has_failed |= plan->refused != 0;
        present |= plan->sections | plan->refused;
        if (plan->uprobes.count)
            array_push(&plans, plan);
    }
    array_for_each (plan, &plans)
        if ((present & prober->user_sections) && !prober->is_detached &&
            (prober->start_time || !prober->totals.has_failed))
            attach_plan(prober, probed, *plan);
    array_free(&plans);
    return present;
}

/* Tells the tick that this process has shadow stacks. Where they describe an interpreter that the
 * tracer also knows, its frames would show twice, so that walker is turned off. */
static void configure(struct prober *prober, const struct probed_process *probed)
{
    struct runtime_instance instance = {.interpreter = &prober->interpreter,
                                        .config.is_everywhere = true};
    struct probe_config config = {0};

    array_for_each (attached, &probed->attached) {
        config.is_go |= attached->plan->is_go;
        for (size_t index = 0; index < prober->spec->sections.count; index++)
            if ((attached->plan->sections >> index & 1) &&
                prober->spec->sections.items[index].kind == SECTION_FRAME)
                processes_mute_interpreters(prober->processes, probed->process,
                                            attached->plan->file, !prober->is_detached);
    }
    memcpy(instance.config.words, &config, sizeof(config));
    processes_set_runtime(prober->processes, probed->process, RUNTIME_probes, &instance);
}

static void attach_found_allocators(struct prober *prober, struct probed_process *probed,
                                    size_t index)
{
    const struct section *section = &prober->spec->sections.items[index];
    const struct attachment *attachment = probed->process->attachments[section->runtime];

    for (size_t i = 0; attachment && i < MAX_FOUND_ALLOCATORS && !prober->is_detached; i++) {
        const struct module *module = process_module_at(probed->process, attachment->allocators[i]);
        const struct plan *plan =
            module && module->file
                ? planner_plan(&prober->planner, module->file, 1ULL << index,
                               attachment->allocators[i] - module->mapping.start +
                                   module->mapping.offset)
                : NULL;

        if (plan && plan->uprobes.count)
            attach_plan(prober, probed, plan);
    }
}

static void on_scan(void *context, struct process *process)
{
    struct prober *prober = context;
    struct probed_process *probed = find(prober, process->pid);
    struct file_list files = {0};

    if (!probed || probed->process != process)
        return;
    matcher_list_mapped(process, &files);
    probed->awaited &= ~attach_files(prober, probed, &files, process->program);
    prober->totals.has_failed = prober->totals.has_failed ||
                                matcher_report_missing(&prober->matcher, &files, probed->awaited);
    for (size_t index = 0; index < prober->spec->sections.count; index++)
        if (prober->spec->sections.items[index].allocator &&
            prober->spec->sections.items[index].allocator->is_found_in_memory)
            attach_found_allocators(prober, probed, index);
    configure(prober, probed);
    array_free(&files.all);
}

static struct probed_process *add(struct prober *prober, struct process *process, bool is_named)
{
    struct probed_process *probed = alloc_zeroed(sizeof(*probed));

    *probed = (struct probed_process){.process = process,
                                      .tid = process_live_thread((pid_t)process->pid)
                                                 ?: (pid_t)process->pid,
                                      .is_named = is_named,
                                      .since = now_ns()};
    for (size_t index = 0; index < prober->spec->sections.count; index++)
        probed->awaited |=
            (section_set)(prober->spec->sections.items[index].settings[KEY_BINARY].text != NULL)
            << index;
    array_push(&prober->probed, probed);
    overhead_add_process(&prober->overhead, (pid_t)process->pid);
    return probed;
}

bool prober_add_process(struct prober *prober, struct process *process, bool awaits_exec,
                        const struct file *program)
{
    struct probed_process *probed = add(prober, process, true);
    struct files *all_files = prober->processes->files;
    struct file_list files = {0};

    matcher_list_mapped(process, &files);
    if (!awaits_exec)
        program = process->program;
    else if (program)
        array_push(&files.all, program);
    if (awaits_exec)
        library_add_dependencies(all_files, probed->tid, &files);

    size_t certain_count = files.all.count;

    matcher_add_guesses(&prober->matcher, probed->tid, program, &files);

    section_set missing = prober->user_sections & ~prober->optional_sections &
                          ~attach_files(prober, probed, &files, program);

    prober->totals.has_failed =
        prober->totals.has_failed || matcher_report_missing(&prober->matcher, &files, missing);
    for (size_t index = 0;
         index < prober->spec->sections.count && program && !prober->totals.has_failed; index++) {
        const struct section *section = &prober->spec->sections.items[index];

        if ((missing & ~probed->awaited) >> index & 1) {
            planner_explain_missing(&prober->planner, section, files.all.items,
                                    section->kind == SECTION_FUNCTION ? certain_count : 1);
            prober->totals.has_failed = true;
        }
    }
    array_free(&files.all);
    if (!awaits_exec && !prober->totals.has_failed)
        on_scan(prober, process);
    return !prober->totals.has_failed;
}

void prober_add_member(struct prober *prober, struct process *process)
{
    add(prober, process, false);
    on_scan(prober, process);
}

static void detach(struct prober *prober, struct probed_process *probed)
{
    array_for_each (attached, &probed->attached)
        kernel_detach_uprobes(prober->kernel, attached->links);
    array_free(&probed->attached);
}

static void on_event(void *context, struct process *process, const struct process_record *record)
{
    enum process_event event = record->event;
    struct prober *prober = context;
    struct probed_process *probed = find(prober, process->pid);

    if (probed && (event == PROCESS_EXIT || event == PROCESS_FORK || event == PROCESS_JOIN)) {
        detach(prober, probed);
        overhead_remove_process(&prober->overhead, (pid_t)process->pid,
                                event == PROCESS_EXIT ? record->cpu_ns : 0);
        array_for_each (entry, &prober->probed)
            if (*entry == probed)
                *entry = prober->probed.items[--prober->probed.count];
        free(probed);
        probed = NULL;
    }
    if (event == PROCESS_EXIT)
        return;
    if (!probed)
        probed = add(prober, process, false);
    probed->process = process;
    if (event == PROCESS_PROBED_THREAD_EXIT) {
        process->missed_frees = true;
        detach(prober, probed);
        probed->tid = process_other_thread((pid_t)process->pid, probed->tid);
    }
    configure(prober, probed);
    if (event == PROCESS_EXEC) {
        probed->is_starting = true;
        probed->since = now_ns();
        on_scan(prober, process);
    } else if (probed->tid) {
        processes_scan(prober->processes, process, probed->tid);
    }

    /* It had the probed code, and was gone or had moved on before it could be looked at. */
    const struct process *previous =
        table_get(&prober->processes->by_image, &record->previous_image, sizeof(u64));
    const struct probed_process *parent =
        event == PROCESS_FORK && previous ? find(prober, previous->pid) : NULL;

    if (!probed->attached.count && !prober->is_detached &&
        (event == PROCESS_PROBED_THREAD_EXIT || (parent && parent->attached.count)))
        prober->totals.missed_attachments++;
}

struct prober *prober_new(const struct probe_spec *spec, struct processes *processes,
                          struct functions *functions, struct counter_slots *slots,
                          double max_overhead)
{
    struct prober *prober = alloc_zeroed(sizeof(*prober));

    *prober =
        (struct prober){.spec = spec, .processes = processes, .kernel = processes->files->kernel};
    snprintf(prober->interpreter.version, sizeof(prober->interpreter.version), "%s",
             spec->runtime_name ?: "");
    prober->user_sections = spec_sections(spec, ~(1U << SECTION_JUMP));
    prober->optional_sections = spec_sections(spec, 1U << SECTION_ALLOCATOR | 1U << SECTION_HOOKS);
    prober->totals.never_attached = prober->user_sections;
    planner_init(&prober->planner, spec, processes->files, functions, slots);
    for (size_t index = 0; slots && index < spec->sections.count; index++)
        if (spec->sections.items[index].kind == SECTION_COUNTER)
            slots_claim(slots, spec->sections.items[index].name);
    prober->matcher.planner = &prober->planner;
    if (overhead_init(&prober->overhead, prober->kernel, max_overhead)) {
        prober_free(prober);
        return NULL;
    }
    processes->on_scan = on_scan;
    processes->on_event = on_event;
    processes->observer = prober;
    return prober;
}

void prober_start(struct prober *prober)
{
    prober->start_time = now_ns();
    overhead_start(&prober->overhead);
    kernel_enable_probes(prober->kernel, true);
}

static void detach_all(struct prober *prober)
{
    kernel_enable_probes(prober->kernel, false);
    prober->is_detached = true;
    prober->totals.target_cpu_ns = overhead_target_cpu_ns(&prober->overhead);
    array_for_each (probed, &prober->probed) {
        configure(prober, *probed);
        detach(prober, *probed);
    }
}

static void clear_from_other_children(struct prober *prober)
{
    u64 forks = kernel_counters(prober->kernel).unfollowed_forks;

    if (forks == prober->unfollowed_forks || kernel_detach_backlog(prober->kernel))
        return;
    prober->unfollowed_forks = forks;
    array_for_each (probed, &prober->probed)
        array_for_each (attached, &(*probed)->attached)
            kernel_clear_inherited_uprobes(prober->kernel, attached->links);
}

u64 prober_poll(struct prober *prober)
{
    u64 interval = GUARDING_INTERVAL * (prober->overhead.limit_percent < 100 ? 1 : 5);

    if (prober->is_detached)
        return UINT64_MAX;

    clear_from_other_children(prober);

    double percent = overhead_check(&prober->overhead);

    if (percent) {
        detach_all(prober);
        prober->totals.detached_at_percent = percent;
        prober->totals.detached_after_ns = now_ns() - prober->start_time;
        log_warning("the probes took %.0f%% of the target's CPU time, over the limit of %g%%, and "
                    "were detached; counts are partial. To keep them, raise --max-overhead",
                    percent, prober->overhead.limit_percent);
        return UINT64_MAX;
    }
    array_for_each (entry, &prober->probed) {
        struct probed_process *probed = *entry;
        /* A child that has not loaded it by now is ever less likely to. */
        u64 patience = probed->is_named && probed->awaited ? 0 : (now_ns() - probed->since) / 4;
        u64 wait = MIN(MAX(patience, AWAITING_INTERVAL), NS_PER_SECOND);

        /* A program that has just been executed is about to load its allocator. */
        if ((!probed->awaited && !(prober->optional_sections && probed->is_starting)) ||
            prober->totals.has_failed)
            continue;
        if (now_ns() - probed->process->scan_time >= wait)
            processes_scan(prober->processes, probed->process, probed->tid);
        interval = MIN(interval, wait);
        probed->is_starting &= now_ns() - probed->since < STARTING_TIME;
    }
    return interval;
}

struct probe_totals prober_totals(const struct prober *prober)
{
    struct probe_totals totals = prober->totals;

    totals.counters = kernel_probe_counters(prober->kernel);
    return totals;
}

bool probe_totals_are_partial(const struct probe_totals *totals)
{
    return totals->detached_at_percent || totals->late_attachments || totals->missed_attachments ||
           totals->counters.without_room || totals->has_failed;
}

bool probe_totals_saw_frees(const struct probe_totals *totals, const struct probe_spec *spec)
{
    return !spec->ignores_frees && !totals->detached_at_percent && !totals->has_failed &&
           !(totals->never_attached & spec_sections(spec, 1U << SECTION_FREE));
}

void prober_finish(struct prober *prober, struct probe_totals *totals)
{
    if (!prober->is_detached)
        detach_all(prober);
    kernel_close_shadow_stacks(prober->kernel);
    *totals = prober_totals(prober);
}

void prober_free(struct prober *prober)
{
    if (!prober)
        return;
    array_for_each (probed, &prober->probed) {
        detach(prober, *probed);
        free(*probed);
    }
    array_free(&prober->probed);
    overhead_free(&prober->overhead);
    planner_free(&prober->planner);
    prober->processes->on_scan = NULL;
    prober->processes->on_event = NULL;
    free(prober);
}
