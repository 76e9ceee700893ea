#include "probe/prober.h"

#include "base/clock.h"
#include "probe/prober_state.h"

#include <stdio.h>

#define AWAITING_INTERVAL (10 * NS_PER_MS)
#define STARTING_TIME NS_PER_SECOND
#define MODULES_AT_EXEC 4 /* with the vsyscall page */

static struct probed_process *find(const struct prober *prober, u32 pid)
{
    array_for_each (probed, &prober->probed)
        if ((*probed)->process->pid == pid)
            return *probed;
    return NULL;
}

/* Beside the program, the loader and the vDSO, it has libraries, and no more have come since the
 * last scan. */
static bool has_finished_loading(const struct probed_process *probed)
{
    const struct process *process = probed->process;
    const struct module *program = process_program_module(process);

    if (program && !elf_file_section(program->file->elf, ".interp").data)
        return true;
    return !probed->is_starting || (process->modules.count > MODULES_AT_EXEC &&
                                    process->modules.count == probed->module_count);
}

static void on_scan(void *prober, struct process *process)
{
    struct probed_process *probed = find(prober, process->pid);

    if (!probed || probed->process != process)
        return;
    probed->is_loading &= !has_finished_loading(probed);
    probed->module_count = process->modules.count;
    probed_attach_mapped(prober, probed);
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
    return probed;
}

bool prober_add_process(struct prober *prober, struct process *process, bool awaits_exec,
                        const struct file *program)
{
    struct probed_process *probed = add(prober, process, true);
    struct files *all_files = prober->processes->files;
    SCOPED struct file_list files = {0};

    matcher_list_mapped(process, &files);
    if (!awaits_exec)
        program = process->program;
    else if (program)
        array_push(&files.all, program);
    if (awaits_exec)
        library_add_dependencies(all_files, process, &files);

    probed->knows_next_program = awaits_exec && program;

    size_t certain_count = files.all.count;

    matcher_add_guesses(&prober->matcher, process, program, &files);

    section_set missing = prober->user_sections & ~prober->optional_sections &
                          ~probed_attach_files(prober, probed, &files, program);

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
    if (!awaits_exec && !prober->totals.has_failed)
        on_scan(prober, process);
    return !prober->totals.has_failed;
}

void prober_add_member(struct prober *prober, struct process *process)
{
    add(prober, process, false);
    on_scan(prober, process);
}

static void on_process(void *context, struct process *process, const struct process_record *record)
{
    enum process_event event = record->event;
    struct prober *prober = context;
    struct probed_process *probed = find(prober, process->pid);

    /* When threads exit together, one's record can follow that of the process. */
    if (event == PROCESS_PROBED_THREAD_EXIT && process->has_ended)
        return;
    /* Probes cannot wait for another turn of the event loop. */
    if (process->scanned_tid)
        processes_finish_scans(prober->processes, true);
    /* It may have loaded what is to be probed, such as an allocator, between two scans. */
    if (probed && probed->is_loading && (event == PROCESS_EXIT || event == PROCESS_EXEC)) {
        prober->totals.missed_attachments += !prober->is_detached;
        probed->is_loading = false;
    }
    if (probed && (event == PROCESS_EXIT || event == PROCESS_FORK || event == PROCESS_JOIN)) {
        probed_detach(prober, probed);
        array_keep_if(&prober->probed, entry, *entry != probed);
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
        probed_detach(prober, probed);
        probed->tid = process_other_thread((pid_t)process->pid, probed->tid);
    }
    probed_configure(prober, probed);
    if (event == PROCESS_EXEC) {
        probed->is_starting = true;
        probed->is_loading = !probed->knows_next_program;
        probed->knows_next_program = false;
        probed->module_count = 0;
        probed->since = now_ns();
        on_scan(prober, process);
    } else if (probed->tid) {
        processes_scan(prober->processes, process, probed->tid);
    }

    /* It had the probed code, and was gone or had moved on before it could be looked at. */
    const struct process *previous = processes_find(prober->processes, record->previous_image);
    const struct probed_process *parent =
        event == PROCESS_FORK && previous ? find(prober, previous->pid) : NULL;

    if (!probed->attached.count && !prober->is_detached &&
        (event == PROCESS_PROBED_THREAD_EXIT || (parent && parent->attached.count)))
        prober->totals.missed_attachments++;
}

static void mark_needed(const struct prober *prober, const struct file *needed)
{
    struct file *file = needed ? files_find(prober->processes->files, needed->key) : NULL;

    if (file)
        file->idle_rounds = 0;
}

/* A probe stays in a file that is not mapped, so that it misses no call when that is loaded. */
static void mark_needed_files(void *context)
{
    struct prober *prober = context;

    for (size_t index = 0; index < prober->spec->sections.count; index++)
        mark_needed(prober, prober->matcher.guesses[index]);
    array_for_each (probed, &prober->probed)
        array_for_each (attached, &(*probed)->attached)
            mark_needed(prober, attached->plan->file);
    planner_forget_empty_plans(&prober->planner);
}

static void detach_all(struct prober *prober)
{
    kernel_enable_probes(prober->kernel, false);
    prober->is_detached = true;
    array_for_each (probed, &prober->probed) {
        probed_configure(prober, *probed);
        probed_detach(prober, *probed);
    }
}

static void stop_for_cost(void *context)
{
    struct prober *prober = context;

    detach_all(prober);
    prober->totals.were_too_costly = true;
}

/* One link for each file is enough, as the kernel then visits every process that maps it. */
static void clear_from_other_children(struct prober *prober)
{
    u64 forks =
        kernel_counters(prober->kernel).unfollowed_forks + prober->totals.left_out_processes;
    SCOPED_TABLE struct table cleared = {0};

    admission_charge(prober, 0);
    if (forks == prober->unprobed_forks || kernel_detach_backlog(prober->kernel) ||
        prober->stall_credit_ns <= 0)
        return;
    prober->unprobed_forks = forks;

    u64 started = clock_ns(CLOCK_THREAD_CPUTIME_ID);

    array_for_each (probed, &prober->probed) {
        array_for_each (attached, &(*probed)->attached) {
            bool is_new = false;

            if (attached->links)
                table_intern(&cleared, &attached->plan, sizeof(const struct plan *), &is_new);
            if (is_new)
                kernel_clear_inherited_uprobes(prober->kernel, attached->links);
        }
    }
    admission_charge(prober, 2 * (clock_ns(CLOCK_THREAD_CPUTIME_ID) - started));
}

/* Looks for awaited libraries, and after each reading of the cost, for processes to admit. */
static u64 poll_prober(void *context)
{
    struct prober *prober = context;
    u64 interval = UINT64_MAX;

    if (prober->is_detached || !prober->start_time)
        return interval;
    interval = windows_poll(prober);
    if (prober->admitted_for != prober->overhead->read_at) {
        prober->admitted_for = prober->overhead->read_at;
        admission_poll(prober);
        clear_from_other_children(prober);
    }
    array_for_each (entry, &prober->probed) {
        struct probed_process *probed = *entry;
        /* A child that has not loaded it by now is ever less likely to. */
        u64 patience = probed->is_named && probed->awaited ? 0 : (now_ns() - probed->since) / 4;
        u64 wait = MIN(MAX(patience, AWAITING_INTERVAL), NS_PER_SECOND);

        /* A program that has just been executed is about to load its allocator. */
        if ((!probed->awaited && !probed->is_loading &&
             !(prober->optional_sections && probed->is_starting)) ||
            prober->totals.has_failed || (probed->was_left_out && !probed->is_admitted))
            continue;
        if (now_ns() - probed->process->scan_time >= wait)
            processes_scan(prober->processes, probed->process, probed->tid);
        interval = MIN(interval, wait);
        probed->is_starting &= now_ns() - probed->since < STARTING_TIME;
    }
    return interval;
}

struct prober *prober_new(const struct probe_spec *spec, struct model *model,
                          struct counter_slots *slots)
{
    static const struct subscriber_ops subscription = {.on_process = on_process,
                                                       .on_scan = on_scan,
                                                       .poll = poll_prober,
                                                       .mark_needed_files = mark_needed_files};
    struct prober *prober = alloc_zeroed(sizeof(*prober));

    *prober = (struct prober){.spec = spec,
                              .processes = &model->processes,
                              .kernel = model->kernel,
                              .overhead = &model->overhead};
    snprintf(prober->interpreter.version, sizeof(prober->interpreter.version), "%s",
             spec->runtime_name ?: "");
    prober->user_sections = spec_sections(spec, ~(1U << SECTION_JUMP));
    prober->optional_sections = spec_sections(spec, 1U << SECTION_ALLOCATOR | 1U << SECTION_HOOKS |
                                                        1U << SECTION_SLOW_PATHS);
    prober->totals.never_attached = prober->user_sections;
    planner_init(&prober->planner, spec, &model->files, &model->functions, slots);
    for (size_t index = 0; slots && index < spec->sections.count; index++)
        if (spec->sections.items[index].kind == SECTION_COUNTER)
            slots_claim(slots, spec->sections.items[index].name);
    prober->matcher.planner = &prober->planner;
    if (kernel_try_probes(prober->kernel)) {
        prober_free(prober);
        return NULL;
    }
    subscribe(&model->subscribers, &subscription, prober);
    overhead_add_rule(&model->overhead,
                      (struct cost_rule){"probes", COST_PROBES,
                                         .thin_out = spec->allows_windows ? windows_widen : NULL,
                                         .before_stop = stop_for_cost, .owner = prober});
    return prober;
}

bool prober_start(struct prober *prober)
{
    admission_start(prober);
    prober->start_time = now_ns();
    kernel_enable_probes(prober->kernel, !prober->is_detached);
    return !prober->totals.has_failed;
}

struct probe_totals prober_totals(const struct prober *prober)
{
    if (!prober)
        return (struct probe_totals){0};

    struct probe_totals totals = prober->totals;

    totals.counters = kernel_probe_counters(prober->kernel);
    return totals;
}

bool probe_totals_are_partial(const struct probe_totals *totals)
{
    return totals->were_too_costly || totals->are_windowed || totals->left_out_processes ||
           totals->late_attachments || totals->missed_attachments ||
           totals->counters.without_room || totals->has_failed;
}

bool probe_totals_saw_frees(const struct probe_totals *totals, const struct probe_spec *spec)
{
    return !spec->ignores_frees && !totals->were_too_costly && !totals->has_failed &&
           !(totals->never_attached & spec_sections(spec, 1U << SECTION_FREE));
}

void prober_finish(struct prober *prober)
{
    if (!prober->is_detached)
        detach_all(prober);
    kernel_close_shadow_stacks(prober->kernel);
}

void prober_free(struct prober *prober)
{
    if (!prober)
        return;
    array_for_each (probed, &prober->probed) {
        probed_detach(prober, *probed);
        free(*probed);
    }
    array_free(&prober->probed);
    planner_free(&prober->planner);
    free(prober);
}
