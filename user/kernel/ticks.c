/* The CPU-clock events. There is one for each CPU, not one for each thread: a thread's own clock
 * starts at zero, so one that lives less than a period would never be sampled, and each context
 * switch would pay to stop and start its timer. */
#include "kernel/internal.h"

#include "base/clock.h"
#include "base/log.h"
#include "kernel/support.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/perf_event.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define MAX_SPREAD_NS (10 * NS_PER_MS)

/* A tick stalls its thread, and soon after those on other CPUs that wait for it. A tick that
 * followed closely there would find them asleep too often, so the CPUs take turns. */
static void wait_for_turn(const struct kernel *kernel, int cpu, u64 first_started)
{
    u64 spread = MIN(NS_PER_SECOND / kernel->options.frequency, MAX_SPREAD_NS);
    u64 turn = first_started + spread * cpu / kernel->cpu_count;
    struct timespec until = as_timespec(turn);

    clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL);
}

/* Keeps only the program of the copy, which else holds a second descriptor for each map. */
static int load_program(struct kernel *kernel, u32 walkers)
{
    bool is_loaded = bpf_program__autoload(kernel->bpf->progs.on_tick);
    struct tracer_bpf *copy = NULL;
    int error = is_loaded ? 0 : kernel_open_copy(kernel, walkers, &copy), fd = -1;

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
    if (kernel->tick_program >= 0)
        close(kernel->tick_program);
    kernel->tick_program = fd;
    kernel->tick_walkers |= walkers;
    return 0;
}

static int start_on_cpu(struct kernel *kernel, int cpu, u64 *first_started)
{
    struct perf_event_attr event = {
        .type = PERF_TYPE_SOFTWARE,
        .size = sizeof(event),
        .config = PERF_COUNT_SW_CPU_CLOCK,
        .sample_period = NS_PER_SECOND / kernel->options.frequency,
        .disabled = true,
        .exclude_idle = true,
    };
    int fd = (int)syscall(SYS_perf_event_open, &event, -1, cpu, -1, PERF_FLAG_FD_CLOEXEC);

    if (fd < 0)
        return errno == ENODEV ? 0 : -errno; /* the CPU is offline */

    int link = bpf_link_create(kernel->tick_program, fd, BPF_PERF_EVENT, NULL);

    array_push(&kernel->clocks, {fd, link});
    if (link < 0)
        return link;
    if (*first_started)
        wait_for_turn(kernel, cpu, *first_started);
    if (ioctl(fd, PERF_EVENT_IOC_ENABLE, 0))
        return -errno;
    *first_started = *first_started ?: now_ns();
    return 0;
}

int kernel_start_ticks(struct kernel *kernel)
{
    u32 limit = kernel_max_frequency();
    u64 first_started = 0;

    if (kernel->options.frequency > limit) {
        log_error("this kernel allows at most %u samples a second; lower -F, or raise the sysctl "
                  "kernel.perf_event_max_sample_rate",
                  limit);
        return -ERANGE;
    }

    int error = load_program(kernel, kernel->tick_walkers | kernel->bpf->bss->attached_runtimes);

    if (error)
        return error;
    kernel_time_interrupt(kernel);
    for (int cpu = 0; cpu < kernel->cpu_count && !error; cpu++)
        error = start_on_cpu(kernel, cpu, &first_started);
    if (error)
        log_error("cannot open a CPU-clock perf event: %s; %s", strerror(-error),
                  error == -EMFILE ? "raise the limit on open files with `ulimit -n`"
                                   : "run it with sudo, outside any sandbox that forbids "
                                     "perf_event_open()");
    return error;
}

/* The clocks run on while their program is replaced. All walkers come, so it is done once. */
int kernel_add_walker(struct kernel *kernel, enum runtime_id runtime)
{
    if (!kernel->clocks.count || (kernel->tick_walkers >> runtime & 1))
        return 0;
    kernel->walker_error = kernel->walker_error ?: load_program(kernel, ALL_WALKERS);
    if (kernel->walker_error)
        return kernel->walker_error;
    array_for_each (clock, &kernel->clocks) {
        close(clock->link);
        clock->link = bpf_link_create(kernel->tick_program, clock->event, BPF_PERF_EVENT, NULL);
        if (clock->link < 0)
            log_error("one CPU is no longer sampled: %s; CPU time is too low, so record again",
                      strerror(-clock->link));
    }
    return 0;
}

void kernel_stop_ticks(struct kernel *kernel)
{
    array_for_each (clock, &kernel->clocks) {
        close(clock->link);
        close(clock->event);
    }
    array_free(&kernel->clocks);
}
