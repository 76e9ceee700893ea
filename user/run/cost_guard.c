#include "run/cost_guard.h"

#include "base/clock.h"
#include "base/log.h"
#include "kernel/wall.h"

#define GUARDING_INTERVAL (50 * NS_PER_MS)

/* A reading visits each process. Readings take at most one part in this many of the time. */
#define READING_SHARE 200

/* In percent. Interrupts are off during a tick, so this holds whatever the bound is. */
#define MAX_TICK_SHARE 20

const char *const cost_source_names[COST_SOURCE_COUNT] = {"ticks", "probes", "wall",
                                                          "rss",   "vmem",   "following processes"};

u64 cost_guard_tick_allowance(const struct options *options)
{
    /* To ask for a higher rate is to accept its cost, unless a bound is given too. */
    double percent = options->has_max_overhead || options->frequency <= DEFAULT_FREQUENCY
                         ? MIN(options->max_overhead, MAX_TICK_SHARE)
                         : MAX_TICK_SHARE;

    return (u64)((double)NS_PER_SECOND / options->frequency * percent / 100);
}

static void hold_to_bound(struct collector *collector, enum cost_source source)
{
    struct overhead *overhead = &collector->overhead;

    if (source == COST_WALL && overhead->of[source].fixed_credit_ns < 0)
        collector_walk_deferred_waits(collector);
    if (!overhead_must_stop(overhead, source))
        return;
    kernel_stop_source(collector->kernel, source);
    log_warning(
        "%s took %.0f%% of the target's time, over the limit of %g%%, and was detached; its "
        "profile is partial. To keep it, raise --max-overhead",
        cost_source_names[source], overhead->of[source].stopped_at_percent,
        overhead->limit_percent);
}

u64 cost_guard_poll(struct recording *recording)
{
    const struct features *features = &recording->options->features;
    struct collector *collector = recording->collector;
    u64 started = now_ns();

    if (started < recording->next_cost_reading)
        return recording->next_cost_reading - started;

    u64 cpu_before = clock_ns(CLOCK_THREAD_CPUTIME_ID);

    overhead_read(&collector->overhead);

    /* BPF holds ticks to the bound by itself. */
    bool needs_guard = features->has_probes || features->wall || features->rss || features->vmem;
    u64 interval = MAX(needs_guard ? GUARDING_INTERVAL : NS_PER_SECOND / 2,
                       (clock_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_before) * READING_SHARE);

    interval = MIN(interval, NS_PER_SECOND);
    if (recording->prober)
        prober_on_reading(recording->prober);
    for (int source = COST_WALL; source <= COST_VMEM; source++)
        hold_to_bound(collector, source);
    if (features->wall && !collector->overhead.of[COST_WALL].stopped_at)
        kernel_let_waits_defer(collector->kernel);
    recording->next_cost_reading = started + interval;
    return needs_guard ? interval : UINT64_MAX;
}
