#include "probe/windows.h"

#include "base/clock.h"
#include "probe/prober_state.h"

/* The kernel brings a running thread's CPU time up to date at its own ticks. This is a whole number
 * of them, so that both ends of a window lag alike. */
#define WINDOW_STEP (20 * NS_PER_MS)
#define LONGEST_WINDOW (10 * WINDOW_STEP)

/* A window ends at the first step by which it has cost this much. */
#define WINDOW_COST (5 * NS_PER_MS)

#define SHORTEST_REST (100 * NS_PER_MS)
#define LONGEST_REST (5 * NS_PER_SECOND)
#define CLOSING_INTERVAL (5 * NS_PER_MS)

/* Of the bound. The rest is for the time before the windows, and for what cannot be timed: the
 * kernel's work to put probes in, and the caches that they leave cold. */
#define SPENT_SHARE 0.4

static section_set slow_paths(const struct prober *prober)
{
    return spec_sections(prober->spec, 1U << SECTION_SLOW_PATHS);
}

static section_set allocators(const struct prober *prober)
{
    return spec_sections(prober->spec,
                         1U << SECTION_ALLOCATOR | 1U << SECTION_ALLOC | 1U << SECTION_FREE);
}

static bool is_windowed(const struct prober *prober, const struct plan *plan)
{
    enum windowed_probes probes = prober->windows.probes;

    return (probes >= WINDOWED_ALLOCATORS && (plan->sections & allocators(prober))) ||
           (probes == WINDOWED_SLOW_PATHS && (plan->sections & slow_paths(prober)));
}

bool windows_exclude(const struct prober *prober, const struct plan *plan)
{
    return prober->windows.phase != WINDOW_OPEN && is_windowed(prober, plan);
}

static struct cost_point read_cost(const struct prober *prober)
{
    overhead_read(prober->overhead);
    return (struct cost_point){now_ns(), prober->overhead->cpu_ns,
                               prober->overhead->of[COST_PROBES].ns};
}

static void unlink_windowed(struct prober *prober)
{
    kernel_set_probe_window(prober->kernel, prober->windows.probes, 0);
    prober->windows.phase = WINDOW_EMPTYING;
    prober->windows.due = now_ns() + CLOSING_INTERVAL;
    array_for_each (probed, &prober->probed) {
        array_for_each (attached, &(*probed)->attached) {
            if (!is_windowed(prober, attached->plan))
                continue;
            kernel_detach_uprobes(prober->kernel, attached->links);
            attached->links = NULL;
        }
    }
}

static void link_windowed(struct prober *prober)
{
    u64 started = clock_ns(CLOCK_THREAD_CPUTIME_ID);

    array_for_each (entry, &prober->probed) {
        struct probed_process *probed = *entry;
        pid_t pid = (pid_t)probed->process->pid;

        if (probed->is_admitted && !process_thread_exists(pid, probed->tid))
            probed->tid = process_live_thread(pid);
        array_for_each (attached, &probed->attached) {
            const struct plan *plan = attached->plan;

            if (probed->is_admitted && probed->tid && !attached->links && is_windowed(prober, plan))
                kernel_attach_uprobes(prober->kernel, probed->tid, plan->file->elf->image,
                                      plan->uprobes.items, plan->uprobes.count, &attached->links);
        }
    }
    admission_charge(prober, 2 * (clock_ns(CLOCK_THREAD_CPUTIME_ID) - started));
}

/* A runtime's slow paths are hit seldom, and stay in for as long as that can be afforded. */
static enum windowed_probes next_to_window(const struct prober *prober)
{
    bool has_allocator = false, has_slow_path = false, has_both_in_one_file = false;

    array_for_each (probed, &prober->probed) {
        array_for_each (attached, &(*probed)->attached) {
            section_set sections = attached->plan->sections;

            has_allocator |= (sections & allocators(prober)) != 0;
            has_slow_path |= (sections & slow_paths(prober)) != 0;
            has_both_in_one_file |=
                (sections & allocators(prober)) && (sections & slow_paths(prober));
        }
    }
    if (has_allocator && !has_both_in_one_file && prober->windows.probes == WINDOWED_NOTHING)
        return WINDOWED_ALLOCATORS;
    return has_slow_path ? WINDOWED_SLOW_PATHS : prober->windows.probes;
}

bool windows_widen(void *context)
{
    struct prober *prober = context;
    struct windows *windows = &prober->windows;
    enum windowed_probes probes = next_to_window(prober);
    bool is_first = windows->probes == WINDOWED_NOTHING;

    if (probes <= windows->probes)
        return false;
    windows->probes = probes;
    windows->opened = windows->closed = (struct cost_point){0};
    windows->rested_from = (struct cost_point){0};
    windows->last_closed_at = now_ns();
    prober->totals.are_windowed = prober->overhead->of[COST_PROBES].is_paid_for = true;
    unlink_windowed(prober);
    if (is_first)
        NOTIFY(prober->processes->subscribers, on_window,
               &(struct probe_window){.closed_at = windows->last_closed_at});
    return true;
}

/* What the bound allowed between two points, less what was spent. */
static s64 saved_between(const struct prober *prober, struct cost_point from, struct cost_point to)
{
    double cost = (double)(to.cost_ns - from.cost_ns),
           own = MAX((double)(to.cpu_ns - from.cpu_ns) - cost, 0);

    return (s64)(own * SPENT_SHARE * prober->overhead->limit_percent / 100 - cost);
}

/* As long as the debt takes to be paid at the rate of the last rest, give or take a half. */
static u64 draw_rest(const struct windows *windows, s64 saved, u64 rested_ns)
{
    double mean = saved > 0 ? (double)windows->debt_ns / (double)saved * (double)rested_ns : 0;

    mean = MIN(MAX(mean, (double)SHORTEST_REST), (double)LONGEST_REST);
    return (u64)(mean * (0.5 + (double)arc4random() / UINT32_MAX));
}

static void open_window(struct prober *prober)
{
    struct windows *windows = &prober->windows;

    prober->overhead->of[COST_PROBES].is_paid_for = true;
    windows->phase = WINDOW_OPEN;
    link_windowed(prober);
    kernel_set_probe_window(prober->kernel, windows->probes, ++windows->number);
    windows->opened = read_cost(prober);
    windows->due = windows->opened.time + WINDOW_STEP;
}

/* A rest that was drawn too short is made up for by the next. Only a second window's debt waits. */
static void end_rest(struct prober *prober)
{
    struct windows *windows = &prober->windows;
    struct cost_point now = read_cost(prober);
    s64 saved = saved_between(prober, windows->rested_to, now);
    u64 rested_ns = now.time - windows->rested_to.time;

    windows->debt_ns = MAX(windows->debt_ns - saved, -(s64)WINDOW_COST);
    windows->rested_to = now;
    admission_charge(prober, 0);
    if (now.cost_ns - windows->rested_from.cost_ns > WINDOW_COST &&
        saved_between(prober, windows->rested_from, now) <
            (s64)(now.cost_ns - windows->rested_from.cost_ns) &&
        windows_widen(prober))
        return;
    if (windows->debt_ns > (s64)WINDOW_COST || prober->stall_credit_ns <= 0)
        windows->due = now.time + draw_rest(windows, saved, rested_ns);
    else
        open_window(prober);
}

static void step_window(struct prober *prober)
{
    struct windows *windows = &prober->windows;
    struct cost_point now = read_cost(prober);

    windows->due += WINDOW_STEP;
    if (now.cost_ns - windows->opened.cost_ns < WINDOW_COST &&
        now.time - windows->opened.time < LONGEST_WINDOW)
        return;
    windows->closed = now;
    unlink_windowed(prober);
    windows->phase = WINDOW_CLOSED;
    windows->due = now.time + NS_PER_MS;
}

/* Its records have been drained by now. */
static void announce_window(struct prober *prober)
{
    struct windows *windows = &prober->windows;
    struct cost_point opened = windows->opened, closed = windows->closed;

    windows->phase = WINDOW_EMPTYING;
    NOTIFY(prober->processes->subscribers, on_window,
           &(struct probe_window){windows->number, closed.time, closed.time - opened.time,
                                  closed.time - windows->last_closed_at,
                                  closed.cpu_ns - opened.cpu_ns, closed.cost_ns - opened.cost_ns});
    windows->last_closed_at = closed.time;
}

static void begin_rest(struct prober *prober)
{
    struct windows *windows = &prober->windows;
    struct cost_point now = read_cost(prober);
    s64 saved = 0;

    if (windows->opened.time) {
        windows->debt_ns -= saved_between(prober, windows->rested_to, now);
        saved = saved_between(prober, windows->rested_from, windows->rested_to);
    }
    windows->due =
        now.time + draw_rest(windows, saved, windows->rested_to.time - windows->rested_from.time);
    windows->rested_from = windows->rested_to = now;
    windows->phase = WINDOW_RESTING;
    prober->overhead->of[COST_PROBES].is_paid_for = false;
}

u64 windows_poll(struct prober *prober)
{
    struct windows *windows = &prober->windows;

    if (windows->probes == WINDOWED_NOTHING)
        return UINT64_MAX;
    if (now_ns() < windows->due)
        return time_until(windows->due);
    if (windows->phase == WINDOW_RESTING)
        end_rest(prober);
    else if (windows->phase == WINDOW_OPEN)
        step_window(prober);
    else if (windows->phase == WINDOW_CLOSED)
        announce_window(prober);
    else if (kernel_detach_backlog(prober->kernel))
        windows->due = now_ns() + CLOSING_INTERVAL;
    else
        begin_rest(prober);
    return time_until(windows->due);
}
