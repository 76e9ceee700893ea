#include "kernel/internal.h"

#include "base/clock.h"
#include "base/log.h"
#include "target/mappings.h"

#include <errno.h>
#include <linux/perf_event.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#define TIMING_ROUNDS 8
#define TIMING_CALLS 50
#define LONGEST_TRAP 3 /* times the shortest */

#define INTERRUPT_PERIOD_NS 50000
#define TIMED_INTERRUPTS 9

static u64 time_call(void (*function)(void))
{
    u64 best = UINT64_MAX;

    for (int round = 0; round < TIMING_ROUNDS; round++) {
        u64 start = now_ns();

        for (int i = 0; i < TIMING_CALLS; i++)
            function();

        u64 each = (now_ns() - start) / TIMING_CALLS;

        best = MIN(best, each);
    }
    return best;
}

int kernel_try_probes(struct kernel *kernel)
{
    u64 addresses[] = {(u64)emulated_instruction, (u64)stepped_instruction};
    struct uprobe uprobes[2] = {0};
    struct uprobe_links *links = NULL;
    struct mapping own = {0};

    process_own_mapping(addresses[0], &own);
    for (int i = 0; i < 2; i++)
        uprobes[i].offset = addresses[i] - own.start + own.offset;

    int error =
        kernel_attach_uprobes(kernel, getpid(), (const void *)addresses[0], uprobes, 2, &links);

    if (error) {
        log_error(
            "cannot attach uprobes: %s; run it with sudo, on a kernel with CONFIG_UPROBE_EVENTS",
            strerror(-error));
        return error;
    }
    kernel->unit_costs.trap_ns = time_call(emulated_instruction);
    kernel->unit_costs.stepped_trap_ns = time_call(stepped_instruction);
    kernel->bpf->bss->probe_control.longest_trap_ns = LONGEST_TRAP * kernel->unit_costs.trap_ns;
    kernel_detach_uprobes(kernel, links);
    if (kernel->bpf->bss->probe_control.has_own_stack)
        return 0;
    log_error("this kernel would let two threads share a probe's stack, which can crash it; record "
              "without probes, and report your kernel's version");
    return -ENOTSUP;
}

void kernel_time_entry(struct kernel *kernel)
{
    u64 best = UINT64_MAX;

    for (int round = 0; round < TIMING_ROUNDS; round++) {
        u64 ns = 0;

        kernel_query(kernel->bpf->progs.query_untimed_part, &ns, sizeof(ns));
        best = MIN(best, ns);
    }
    kernel->unit_costs.entry_ns = best;
}

static void make_system_call(void)
{
    syscall(SYS_getppid);
}

u64 kernel_time_system_call(void)
{
    return time_call(make_system_call);
}

static int by_length(const void *left, const void *right)
{
    return ORDER(*(const u64 *)left, *(const u64 *)right);
}

/* While the tracer spins on the clock, the longest gap in each period is that period's interrupt.
 */
void kernel_time_interrupt(struct kernel *kernel)
{
    struct perf_event_attr event = {.type = PERF_TYPE_SOFTWARE,
                                    .size = sizeof(event),
                                    .config = PERF_COUNT_SW_CPU_CLOCK,
                                    .sample_period = INTERRUPT_PERIOD_NS};
    /* An event for a task would have the kernel patch its scheduler, and wait for all CPUs. */
    int fd =
        (int)syscall(SYS_perf_event_open, &event, -1, sched_getcpu(), -1, PERF_FLAG_FD_CLOEXEC);
    u64 gaps[TIMED_INTERRUPTS] = {0}, last = now_ns();

    if (fd < 0)
        return;
    for (u64 *gap = gaps; gap < gaps + TIMED_INTERRUPTS; gap++) {
        for (u64 end = last + INTERRUPT_PERIOD_NS; last < end;) {
            u64 now = now_ns();

            *gap = MAX(*gap, now - last);
            last = now;
        }
    }
    close(fd);
    qsort(gaps, TIMED_INTERRUPTS, sizeof(*gaps), by_length);
    kernel->unit_costs.interrupt_ns = gaps[TIMED_INTERRUPTS / 2];
}

const struct unit_costs *kernel_unit_costs(const struct kernel *kernel)
{
    return &kernel->unit_costs;
}

struct costs kernel_costs(const struct kernel *kernel)
{
    struct costs sum;

    kernel_sum_over_cpus(kernel, MAP_FD(kernel, costs), &sum, sizeof(sum));
    return sum;
}

void kernel_set_stack_divisor(struct kernel *kernel, enum cost_source source, u64 divisor)
{
    kernel->bpf->bss->cost_control.stack_divisor[source] = divisor;
}
