/* The CPU-clock events. There is one for each CPU, not one for each thread: a thread's own clock
 * starts at zero, so one that lives less than a period would never be sampled, and each context
 * switch would pay to stop and start its timer. */
#include "kernel/internal.h"

#include "base/clock.h"
#include "base/log.h"
#include "kernel/support.h"

#include <errno.h>
#include <linux/perf_event.h>
#include <sys/syscall.h>
#include <unistd.h>

#define MAX_SPREAD_NS (10 * NS_PER_MS)

/* A tick stalls its thread, and soon after those on other CPUs that wait for it. A tick that
 * followed closely there would find them asleep too often, so the CPUs take turns. */
static void wait_for_turn(const struct kernel *kernel, int cpu, u64 first_started)
{
    u64 spread = MIN(NS_PER_SECOND / kernel->options.frequency, MAX_SPREAD_NS);
    u64 turn = first_started + spread * cpu / kernel->cpu_count;
    struct timespec until = {(time_t)(turn / NS_PER_SECOND), (long)(turn % NS_PER_SECOND)};

    clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL);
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
    if (*first_started)
        wait_for_turn(kernel, cpu, *first_started);

    struct bpf_link *link = bpf_program__attach_perf_event(kernel->bpf->progs.on_tick, fd);
    int error = link ? 0 : -errno;

    if (!*first_started)
        *first_started = now_ns();
    if (link)
        array_push(&kernel->links, link);
    else
        close(fd);
    return error;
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
    for (int cpu = 0; cpu < kernel->cpu_count; cpu++) {
        int error = start_on_cpu(kernel, cpu, &first_started);

        if (error) {
            log_error("cannot open a CPU-clock perf event: %s; %s", strerror(-error),
                      error == -EMFILE ? "raise the limit on open files with `ulimit -n`"
                                       : "run it with sudo, outside any sandbox that forbids "
                                         "perf_event_open()");
            return error;
        }
    }
    return 0;
}
