/* Attaches and detaches the programs that run at the kernel's tracepoints. */
#include "kernel/internal.h"

#include <errno.h>

int kernel_attach_tracepoint(struct kernel *kernel, const struct bpf_program *program,
                             enum cost_source source)
{
    /* A program at sys_exit slows the tracer's own system calls too, which shows its cost. */
    bool is_in_every_call = !strcmp(bpf_program__section_name(program), "tp_btf/sys_exit");
    u64 before = is_in_every_call ? kernel_time_system_call() : 0;
    struct bpf_link *link = bpf_program__attach(program);

    if (!link)
        return -errno;
    if (is_in_every_call) {
        u64 after = kernel_time_system_call();

        kernel->unit_costs.system_call_ns[source] = after - MIN(before, after);
    }
    array_push(&kernel->tracepoints, {program, source, link});
    return 0;
}

/* Of two that work together, the one that ends what the other begins comes first. */
int kernel_attach_tracepoints(struct kernel *kernel)
{
    const struct tracer_bpf *bpf = kernel->bpf;
    const struct tracepoint in_order[] = {
        {bpf->progs.on_fork, COST_LIFECYCLE, NULL},
        {bpf->progs.on_exec, COST_LIFECYCLE, NULL},
        {bpf->progs.on_exit, COST_LIFECYCLE, NULL},
        {bpf->progs.on_cgroup_move, COST_LIFECYCLE, NULL},
        {bpf->progs.on_resident_change, COST_RSS, NULL},
        {bpf->progs.on_system_call_end, COST_VMEM, NULL},
        {bpf->progs.on_mappings_unlock, COST_VMEM, NULL},
        {bpf->progs.on_wake, COST_WALL, NULL},
        {bpf->progs.on_switch, COST_WALL, NULL},
        {bpf->progs.on_first_wake, COST_WALL, NULL},
        {bpf->progs.on_wall_exec, COST_WALL, NULL},
    };
    int error = 0;

    for (size_t i = 0; i < COUNT_OF(in_order) && !error; i++)
        if (bpf_program__autoload(in_order[i].program))
            error = kernel_attach_tracepoint(kernel, in_order[i].program, in_order[i].source);
    return error;
}

void kernel_stop_source(struct kernel *kernel, enum cost_source source)
{
    for (size_t i = kernel->tracepoints.count; i--;) {
        struct tracepoint *tracepoint = &kernel->tracepoints.items[i];

        if (tracepoint->source == source) {
            bpf_link__destroy(tracepoint->link);
            tracepoint->link = NULL;
        }
    }
}

u64 kernel_skipped_runs(const struct kernel *kernel, enum cost_source source)
{
    u64 skipped = 0;

    array_for_each (tracepoint, &kernel->tracepoints) {
        struct bpf_prog_info info = {0};
        u32 size = sizeof(info);

        if (tracepoint->source == source &&
            !bpf_obj_get_info_by_fd(bpf_program__fd(tracepoint->program), &info, &size))
            skipped += info.recursion_misses;
    }
    return skipped;
}
