/* Puts the probes into one process, and takes them out. */
#include "probe/prober_state.h"

#include "base/clock.h"
#include "base/log.h"
#include "model/attachments.h"
#include "kernel/contexts.h"

#include <errno.h>

static void link_plan(struct prober *prober, struct probed_process *probed,
                      struct attached *attached)
{
    const struct plan *plan = attached->plan;
    bool matters = plan->sections & prober->user_sections;
    u64 started = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    int error =
        windows_exclude(prober, plan)
            ? 0
            : kernel_attach_uprobes(prober->kernel, probed->tid, plan->file->elf->image,
                                    plan->uprobes.items, plan->uprobes.count, &attached->links);
    u64 took_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - started;

    probed->attach_ns += took_ns;
    admission_charge(prober, 2 * took_ns); /* for the detach as well */
    prober->overhead->probed_instructions =
        MAX(prober->overhead->probed_instructions, plan->uprobes.count);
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

static void attach_plan(struct prober *prober, struct probed_process *probed,
                        const struct plan *plan)
{
    array_for_each (known, &probed->attached)
        if (known->plan->file == plan->file && known->plan->found_function == plan->found_function)
            return;
    array_push(&probed->attached, {.plan = plan});
    if (probed->is_admitted)
        link_plan(prober, probed, &probed->attached.items[probed->attached.count - 1]);
    else if (prober->start_time && !probed->was_left_out)
        admission_consider(prober, probed);
}

section_set probed_attach_files(struct prober *prober, struct probed_process *probed,
                                const struct file_list *files, const struct file *program)
{
    SCOPED ARRAY(const struct plan *) plans = {0};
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
    return present;
}

/* Tells the tick that this process has shadow stacks. Where they describe an interpreter that the
 * tracer also knows, its frames would show twice, so that walker is turned off. */
void probed_configure(struct prober *prober, const struct probed_process *probed)
{
    struct runtime_instance instance = {.interpreter = &prober->interpreter,
                                        .config.is_everywhere = true};
    struct probe_config config = {0};

    array_for_each (attached, &probed->attached) {
        config.is_go |= attached->plan->is_go;
        for (size_t index = 0; index < prober->spec->sections.count; index++)
            if ((attached->plan->sections >> index & 1) &&
                prober->spec->sections.items[index].kind == SECTION_FRAME)
                attachments_mute(prober->processes, probed->process, attached->plan->file,
                                 probed->is_admitted && !prober->is_detached);
    }
    memcpy(instance.config.words, &config, sizeof(config));
    attachments_set(prober->processes, probed->process, RUNTIME_probes, &instance);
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

void probed_attach_mapped(struct prober *prober, struct probed_process *probed)
{
    const struct process *process = probed->process;
    SCOPED struct file_list files = {0};

    matcher_list_mapped(process, &files);
    probed->awaited &= ~probed_attach_files(prober, probed, &files, process->program);
    prober->totals.has_failed = prober->totals.has_failed ||
                                matcher_report_missing(&prober->matcher, &files, probed->awaited);
    for (size_t index = 0; index < prober->spec->sections.count; index++)
        if (prober->spec->sections.items[index].allocator &&
            prober->spec->sections.items[index].allocator->is_found_in_memory)
            attach_found_allocators(prober, probed, index);
    probed_configure(prober, probed);
}

void probed_admit(struct prober *prober, struct probed_process *probed)
{
    probed->is_admitted = true;
    array_for_each (attached, &probed->attached)
        link_plan(prober, probed, attached);
    probed_configure(prober, probed);
}

static void unlink_plans(struct prober *prober, struct probed_process *probed)
{
    array_for_each (attached, &probed->attached) {
        kernel_detach_uprobes(prober->kernel, attached->links);
        attached->links = NULL;
    }
    probed->attach_ns = 0;
}

void probed_evict(struct prober *prober, struct probed_process *probed)
{
    unlink_plans(prober, probed);
    probed->is_admitted = false;
    probed_configure(prober, probed);
}

void probed_detach(struct prober *prober, struct probed_process *probed)
{
    unlink_plans(prober, probed);
    array_free(&probed->attached);
}
