/* Loads the tick's program, and gives it to the clocks. */
#include "kernel/internal.h"

#include "base/log.h"
#include "kernel/support.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

static const char *remedy_for(int error)
{
    if (error == -EMFILE)
        return "raise the limit on open files with `ulimit -n`";
    if (error == -EACCES && kernel_keeps_perf_for_admin())
        return "set the sysctl kernel.perf_event_paranoid to 2, or add CAP_SYS_ADMIN";
    return "run it with sudo, outside any sandbox that forbids perf_event_open()";
}

static int report(int error)
{
    if (error)
        log_error("cannot open a CPU-clock perf event: %s; %s", strerror(-error),
                  remedy_for(error));
    return error;
}

/* Only the copy's program is kept. The whole copy would hold a second descriptor for each map. */
static int run_program(struct kernel *kernel, u64 parts)
{
    bool is_loaded = bpf_program__autoload(kernel->bpf->progs.on_tick);
    struct tracer_bpf *copy = NULL;
    int error = is_loaded ? 0 : kernel_open_copy(kernel, parts, &copy), fd = -1;

    if (!error && copy)
        error = bpf_program__set_autoload(copy->progs.on_tick, true) ?: tracer_bpf__load(copy);
    if (!error &&
        (fd = fcntl(bpf_program__fd((copy ?: kernel->bpf)->progs.on_tick), F_DUPFD_CLOEXEC, 0)) < 0)
        error = -errno;
    tracer_bpf__destroy(copy);
    if (error) {
        kernel_log_load_failure(error);
        return error;
    }
    error = report(clocks_run(kernel->clocks, fd, MAP_FD(kernel, tick_timings)));
    if (kernel->tick_program >= 0)
        close(kernel->tick_program);
    kernel->tick_program = fd;
    kernel->tick_parts |= parts;
    return error;
}

int kernel_open_clocks(struct kernel *kernel)
{
    u32 limit = kernel_max_frequency();

    if (kernel->options.frequency <= limit)
        return report(clocks_open(&kernel->clocks, kernel->options.frequency, kernel->cpu_count));
    log_error("this kernel allows at most %u samples a second; lower -F, or raise the sysctl "
              "kernel.perf_event_max_sample_rate",
              limit);
    return -ERANGE;
}

int kernel_start_ticks(struct kernel *kernel)
{
    return run_program(kernel, kernel->tick_parts);
}

/* The clocks run on while their program is replaced. */
int kernel_add_tick_parts(struct kernel *kernel, u64 parts)
{
    if (kernel->tick_program < 0)
        kernel->tick_parts |= parts;
    if (!kernel->clocks || !(parts & ~kernel->tick_parts))
        return 0;
    return kernel->walker_error =
               kernel->walker_error ?: run_program(kernel, kernel->tick_parts | parts);
}

void kernel_stop_ticks(struct kernel *kernel)
{
    clocks_close(kernel->clocks);
    kernel->clocks = NULL;
}
