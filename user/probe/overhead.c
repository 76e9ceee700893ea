#include "probe/overhead.h"

#include "base/clock.h"
#include "base/log.h"
#include "target/mappings.h"

#include <errno.h>
#include <unistd.h>

/* A share is judged once the probes have cost this much, so that a few calls in an idle process
 * do not end them. A window under the limit is closed, so that quiet does not hide a burst. */
#define WINDOW_COST_NS (25 * NS_PER_MS)

#define TIMING_ROUNDS 8
#define TIMING_CALLS 50

/* The kernel emulates the first, and single-steps the second. */
void emulated_instruction(void), stepped_instruction(void);
__asm__(".pushsection .text\n"
        "emulated_instruction: push %rbx; pop %rbx; ret\n"
        "stepped_instruction: ret\n"
        ".popsection");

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

int overhead_init(struct overhead *overhead, struct kernel *kernel, double limit_percent)
{
    u64 addresses[] = {(u64)emulated_instruction, (u64)stepped_instruction};
    struct uprobe uprobes[2] = {0};
    struct uprobe_links *links = NULL;
    struct mapping own = {0};

    *overhead = (struct overhead){.kernel = kernel, .limit_percent = limit_percent};
    process_own_mapping(addresses[0], &own);
    for (int i = 0; i < 2; i++)
        uprobes[i].offset = addresses[i] - own.start + own.offset;

    int error =
        kernel_attach_uprobes(kernel, getpid(), (const void *)addresses[0], uprobes, 2, &links);

    if (error)
        log_error(
            "cannot attach uprobes: %s; run it with sudo, on a kernel with CONFIG_UPROBE_EVENTS",
            strerror(-error));
    else
        kernel_set_trap_costs(kernel, time_call(emulated_instruction),
                              time_call(stepped_instruction));
    kernel_detach_uprobes(kernel, links);
    if (error || kernel_probes_are_reentrant(kernel))
        return error;
    log_error("this kernel would let two threads share a probe's stack, which can crash it; record "
              "without probes, and report your kernel's version");
    return -ENOTSUP;
}

void overhead_free(struct overhead *overhead)
{
    array_free(&overhead->accounts);
}

static void settle(struct overhead *overhead, struct cpu_account *account, u64 at_least)
{
    clockid_t clock;
    u64 now = clock_getcpuclockid(account->pid, &clock) ? 0 : clock_ns(clock);

    now = MAX(now, at_least);
    if (now > account->last_ns) {
        overhead->target_cpu_ns += now - account->last_ns;
        account->last_ns = now;
    }
}

void overhead_add_process(struct overhead *overhead, pid_t pid)
{
    array_push(&overhead->accounts, {.pid = pid});
}

void overhead_remove_process(struct overhead *overhead, pid_t pid, u64 final_cpu_ns)
{
    array_for_each (account, &overhead->accounts) {
        if (account->pid == pid) {
            settle(overhead, account, final_cpu_ns);
            *account = overhead->accounts.items[--overhead->accounts.count];
            return;
        }
    }
}

u64 overhead_target_cpu_ns(struct overhead *overhead)
{
    array_for_each (account, &overhead->accounts)
        settle(overhead, account, 0);
    return overhead->target_cpu_ns;
}

void overhead_start(struct overhead *overhead)
{
    overhead_target_cpu_ns(overhead);
    overhead->target_cpu_ns = 0;
}

double overhead_check(struct overhead *overhead)
{
    if (overhead->limit_percent >= 100)
        return 0;

    u64 cost_ns = kernel_probe_counters(overhead->kernel).cost_ns - overhead->window_cost_ns;
    u64 cpu_ns = overhead_target_cpu_ns(overhead) - overhead->window_cpu_ns;
    double percent = 100.0 * (double)cost_ns / (double)MAX(MAX(cpu_ns, cost_ns), 1);

    if (percent > overhead->limit_percent)
        return cost_ns >= WINDOW_COST_NS ? percent : 0;
    overhead->window_cost_ns += cost_ns;
    overhead->window_cpu_ns += cpu_ns;
    return 0;
}
