/* Attaches and detaches the programs that run at the kernel's tracepoints. */
#include "kernel/internal.h"

#include <errno.h>
#include <linux/perf_event.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Where page faults have no tracepoint, each CPU's counter of them takes its place. */
static int attach_to_faults(struct kernel *kernel, const struct bpf_program *program,
                            enum cost_source source)
{
    struct perf_event_attr event = {.type = PERF_TYPE_SOFTWARE,
                                    .size = sizeof(event),
                                    .config = PERF_COUNT_SW_PAGE_FAULTS,
                                    .sample_period = 1};

    for (int cpu = 0; cpu < kernel->cpu_count; cpu++) {
        int fd = (int)syscall(SYS_perf_event_open, &event, -1, cpu, -1, PERF_FLAG_FD_CLOEXEC);
        struct bpf_link *link = fd < 0 ? NULL : bpf_program__attach_perf_event(program, fd);

        if (link)
            array_push(&kernel->tracepoints, {program, source, link});
        else if (errno != ENODEV)
            return -errno;
    }
    return 0;
}

int kernel_attach_tracepoint(struct kernel *kernel, const struct bpf_program *program,
                             enum cost_source source)
{
    if (bpf_program__type(program) == BPF_PROG_TYPE_PERF_EVENT)
        return attach_to_faults(kernel, program, source);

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

/* Ahead of the events' groups comes the one that follows forks, execs and exits. */
static struct tracepoint_group group_at(const struct kernel *kernel, size_t index)
{
    static const char *const lifecycle[] = {"on_fork", "on_exec", "on_exit", NULL};
    static const char *const with_cgroup[] = {"on_fork", "on_exec", "on_exit", "on_cgroup_move",
                                              NULL};
    static const char *const with_names[] = {"on_fork", "on_exec", "on_exit", "on_rename", NULL};
    static const char *const for_a_dump[] = {"on_exec", NULL};
    const struct features *features = &kernel->options.features;

    if (index)
        return kernel->options.groups[index - 1];
    if (features->lists_threads)
        return (struct tracepoint_group){for_a_dump, COST_LIFECYCLE};
    if (features->names)
        return (struct tracepoint_group){with_names, COST_LIFECYCLE};
    return (struct tracepoint_group){features->cgroup ? with_cgroup : lifecycle, COST_LIFECYCLE};
}

void kernel_choose_tracepoints(struct kernel *kernel)
{
    struct bpf_object *object = kernel->bpf->obj;
    struct bpf_program *program;

    bpf_object__for_each_program (program, object)
        if (bpf_program__expected_attach_type(program) == BPF_TRACE_RAW_TP ||
            bpf_program__type(program) == BPF_PROG_TYPE_RAW_TRACEPOINT)
            bpf_program__set_autoload(program, false);
    for (size_t i = 0; i <= kernel->options.group_count; i++)
        for (const char *const *name = group_at(kernel, i).programs; *name; name++)
            bpf_program__set_autoload(bpf_object__find_program_by_name(object, *name), true);
}

int kernel_attach_tracepoints(struct kernel *kernel)
{
    int error = 0;

    for (size_t i = 0; i <= kernel->options.group_count; i++)
        for (const char *const *name = group_at(kernel, i).programs; *name && !error; name++)
            error = kernel_attach_tracepoint(
                kernel, bpf_object__find_program_by_name(kernel->bpf->obj, *name),
                group_at(kernel, i).source);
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
            bpf_program__type(tracepoint->program) != BPF_PROG_TYPE_PERF_EVENT &&
            !bpf_obj_get_info_by_fd(bpf_program__fd(tracepoint->program), &info, &size))
            skipped += info.recursion_misses;
    }
    return skipped;
}
