#include "model/overhead.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/units.h"
#include "kernel/uprobes.h"

/* A source may cost this much beyond the bound, so that a few events in an idle process do not end
 * it. What it leaves unused adds to that, except for probes: a burst of hits stalls the target. */
#define FIRST_CREDIT_NS (25 * (s64)NS_PER_MS)
#define MOST_CREDIT_NS (250 * (s64)NS_PER_MS)

/* A source that can thin itself out gets less credit, because running out does not end it. */
#define FIRST_CREDIT_BEFORE_THINNING_NS (8 * (s64)NS_PER_MS)

#define MOST_STACK_DIVISOR (USUAL_STACK_DIVISOR << 10)

/* The kernel's work for probes, in traps. It asks each link of each probe whenever a process maps
 * the file, and a fork copies the page tables of code that holds breakpoints. `make bench` checks
 * these against the target's own clock. */
#define TRAPS_PER_INSTRUCTION_IN_EXEC 0.8
#define TRAPS_PER_LIVE_UPROBE_IN_EXEC 0.2
#define TRAPS_PER_FORK 10

#define LEAST_TIMED_TRAPS 100

/* A tracepoint adds its own calls to the way into a program, and comes with cold caches. */
#define ENTRIES_PER_TRACEPOINT 3

/* An exec wakes the tracer, which then looks into the process. */
#define INTERRUPTS_PER_FOLLOWED_EXEC 3

#define ENFORCING_INTERVAL (50 * NS_PER_MS)

/* Probes that cost too much mostly do so from the start. */
#define STARTING_TIME (200 * NS_PER_MS)
#define STARTING_INTERVAL (10 * NS_PER_MS)

/* A reading visits each process. Readings take at most one part in this many of the time. */
#define READING_SHARE 200

static u64 usual_divisor(const struct cost_rule *rule)
{
    return rule->samples_stacks ? USUAL_STACK_DIVISOR : 0;
}

static void set_divisor(struct overhead *overhead, enum cost_source source, u64 divisor)
{
    overhead->of[source].stack_divisor = divisor;
    kernel_set_stack_divisor(overhead->kernel, source, divisor);
}

void overhead_init(struct overhead *overhead, struct kernel *kernel, double limit_percent)
{
    *overhead = (struct overhead){.kernel = kernel, .limit_percent = limit_percent};
    target_cpu_init(&overhead->cpu);
    for (int source = 0; source < COST_SOURCE_COUNT; source++)
        overhead->of[source].credit_ns = overhead->of[source].fixed_credit_ns = FIRST_CREDIT_NS;
}

void overhead_add_rule(struct overhead *overhead, struct cost_rule rule)
{
    overhead->of[rule.source].rule = rule;
    overhead->has_rules = true;
    if (rule.thin_out)
        overhead->of[rule.source].fixed_credit_ns = FIRST_CREDIT_BEFORE_THINNING_NS;
    set_divisor(overhead, rule.source, usual_divisor(&rule));
}

void overhead_free(struct overhead *overhead)
{
    target_cpu_free(&overhead->cpu);
}

void overhead_start(struct overhead *overhead)
{
    target_cpu_read(&overhead->cpu);
    overhead->cpu.total_ns = 0;
    overhead->started_at = overhead->read_at = now_ns();
}

static u64 fork_and_exec_cost(const struct overhead *overhead, const struct costs *costs)
{
    const struct costs *last = &overhead->last_costs;
    size_t live = kernel_live_uprobes(overhead->kernel);
    /* A child that is not followed most likely executes a program too. */
    u64 execs = costs->execs + costs->unfollowed_children - last->execs - last->unfollowed_children;
    double traps =
        (double)execs * (TRAPS_PER_INSTRUCTION_IN_EXEC * (double)overhead->probed_instructions +
                         TRAPS_PER_LIVE_UPROBE_IN_EXEC * (double)live) +
        (double)(costs->copying_forks - last->copying_forks) * TRAPS_PER_FORK;

    return live && overhead->probed_instructions
               ? (u64)(traps * (double)kernel_unit_costs(overhead->kernel)->trap_ns)
               : 0;
}

static u64 untimed_cost(const struct overhead *overhead, enum cost_source source,
                        const struct source_cost *cost)
{
    const struct unit_costs *units = kernel_unit_costs(overhead->kernel);
    u64 wakings = source == COST_LIFECYCLE ? overhead->last_costs.execs : 0;
    u64 runs = cost->runs;

    if (source == COST_TICKS)
        return runs * (units->interrupt_ns + units->entry_ns);
    if (source != COST_PROBES)
        return runs * ENTRIES_PER_TRACEPOINT * units->entry_ns +
               cost->system_calls * units->system_call_ns[source] +
               wakings * INTERRUPTS_PER_FOLLOWED_EXEC * units->interrupt_ns;
    return overhead->traps_ns + overhead->fork_and_exec_ns;
}

/* A trap was timed in the tracer, at its best. Where the target's own are timed, those count. */
static void add_traps(struct overhead *overhead, u64 runs)
{
    const struct unit_costs *units = kernel_unit_costs(overhead->kernel);
    struct probe_counters now = kernel_probe_counters(overhead->kernel);
    struct trap_counts *before = &overhead->traps;
    u64 hits = runs - before->hits, stepped = MIN(now.stepped_hits - before->stepped_hits, hits);

    if (now.timed_traps >= before->timed + LEAST_TIMED_TRAPS) {
        before->each_ns =
            (now.timed_traps_ns - before->timed_ns) / (now.timed_traps - before->timed);
        before->timed = now.timed_traps;
        before->timed_ns = now.timed_traps_ns;
    }
    before->hits = runs;
    before->stepped_hits += stepped;
    overhead->traps_ns +=
        (hits - stepped) * (before->each_ns ?: units->trap_ns) + stepped * units->stepped_trap_ns;
}

static void adjust_stacks(struct overhead *overhead, enum cost_source source, bool is_over)
{
    const struct source_overhead *own = &overhead->of[source];
    u64 divisor = own->stack_divisor;

    if (is_over && own->credit_ns < FIRST_CREDIT_NS / 2)
        divisor = MIN(MAX(2 * divisor, USUAL_STACK_DIVISOR), MOST_STACK_DIVISOR);
    else if (!is_over && own->credit_ns >= FIRST_CREDIT_NS)
        divisor = divisor > USUAL_STACK_DIVISOR ? divisor / 2 : usual_divisor(&own->rule);
    set_divisor(overhead, source, divisor);
}

static void settle(struct overhead *overhead, enum cost_source source,
                   const struct source_cost *cost, u64 time_ns)
{
    struct source_overhead *own = &overhead->of[source];
    u64 ns = cost->ns + untimed_cost(overhead, source, cost);
    s64 spent = (s64)(ns - own->ns), on_stacks = (s64)(cost->stack_ns - own->stack_ns);
    s64 allowed = (s64)((double)time_ns * overhead->limit_percent / 100);
    s64 most = source == COST_PROBES ? FIRST_CREDIT_NS : MOST_CREDIT_NS;

    own->ns = ns;
    own->stack_ns = cost->stack_ns;
    own->count = cost->runs + cost->system_calls;
    if (!own->stopped_at)
        own->cpu_ns = overhead->cpu.total_ns;
    if (overhead->limit_percent >= 100 || own->is_paid_for)
        return;
    own->credit_ns = MAX(MIN(own->credit_ns + allowed - spent, most), -most);
    own->fixed_credit_ns = MIN(own->fixed_credit_ns + allowed - spent + on_stacks, most);
    own->excess_ns = spent > allowed ? own->excess_ns + spent : 0;
    own->excess_cpu_ns = spent > allowed ? own->excess_cpu_ns + time_ns : 0;
    adjust_stacks(overhead, source, spent > allowed);
}

void overhead_read(struct overhead *overhead)
{
    u64 now = now_ns(), cpu_ns = target_cpu_read(&overhead->cpu);
    struct costs costs = kernel_costs(overhead->kernel);

    overhead->fork_and_exec_ns += fork_and_exec_cost(overhead, &costs);
    overhead->last_costs = costs;
    if (costs.of[COST_PROBES].runs)
        add_traps(overhead, costs.of[COST_PROBES].runs);
    for (int source = 0; source < COST_SOURCE_COUNT; source++)
        settle(
            overhead, source, &costs.of[source],
            MAX(cpu_ns - overhead->cpu_ns,
                (now - overhead->read_at) * overhead->of[source].rule.least_elapsed_percent / 100));
    overhead->cpu_ns = cpu_ns;
    overhead->read_at = now;
}

static void stop(struct overhead *overhead, struct source_overhead *own)
{
    if (own->rule.thin_out && own->rule.thin_out(own->rule.owner)) {
        own->credit_ns = own->fixed_credit_ns = FIRST_CREDIT_NS;
        return;
    }
    if (own->rule.before_stop)
        own->rule.before_stop(own->rule.owner);
    own->stopped_at = now_ns();
    own->stopped_at_percent =
        units_percent(own->excess_ns, MAX(own->excess_cpu_ns, own->excess_ns));
    kernel_stop_source(overhead->kernel, own->rule.source);
    if (own->rule.source == COST_PROBES)
        log_warning("the probes took %.0f%% of the target's CPU time, over the limit of %g%%, and "
                    "were detached; counts are partial. To keep them, raise --max-overhead",
                    own->stopped_at_percent, overhead->limit_percent);
    else
        log_warning(
            "%s took %.0f%% of the target's time, over the limit of %g%%, and was detached; "
            "its profile is partial. To keep it, raise --max-overhead",
            own->rule.name, own->stopped_at_percent, overhead->limit_percent);
}

void overhead_enforce(struct overhead *overhead)
{
    overhead_read(overhead);
    for (struct source_overhead *own = overhead->of; own < overhead->of + COST_SOURCE_COUNT; own++)
        if (own->rule.name && !own->stopped_at && own->fixed_credit_ns < 0 && own->excess_ns)
            stop(overhead, own);
}

static u64 usual_interval(const struct overhead *overhead)
{
    const struct source_overhead *probes = &overhead->of[COST_PROBES];

    if (probes->rule.name && overhead->limit_percent < 100 &&
        now_ns() - overhead->started_at < STARTING_TIME)
        return STARTING_INTERVAL;
    return overhead->has_rules ? ENFORCING_INTERVAL : NS_PER_SECOND / 2;
}

/* Ticks have no rule, as BPF holds each thread's to the bound by itself. */
u64 overhead_poll(struct overhead *overhead)
{
    u64 now = now_ns();

    if (now >= overhead->next_reading) {
        u64 cpu_before = clock_ns(CLOCK_THREAD_CPUTIME_ID);

        overhead_enforce(overhead);

        u64 interval = MAX(usual_interval(overhead),
                           (clock_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_before) * READING_SHARE);

        overhead->next_reading = now + MIN(interval, NS_PER_SECOND);
    }
    return overhead->has_rules ? overhead->next_reading - now : UINT64_MAX;
}

u64 overhead_total_ns(const struct overhead *overhead)
{
    u64 total = 0;

    for (int source = 0; source < COST_SOURCE_COUNT; source++)
        total += overhead->of[source].ns;
    return total;
}
