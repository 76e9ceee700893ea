/* The tick: a CPU-clock event, which samples whatever thread of the target runs. */
#include "track/cost.h"
#include "track/current_stack.h"
#include "track/target.h"
#include "tick_timing.h"

DEFINE_ARRAY(tick_timings, BPF_MAP_TYPE_PERCPU_ARRAY, struct tick_timing, 1);

struct rq___steal {
    u64 prev_steal_time_rq;
} __attribute__((preserve_access_index));

struct tick {
    u64 start;
    u64 late_ns;
    u64 skipped; /* those that the kernel left out before it */
};

/* This CPU's run queue. Null in a kernel that was built without scheduling groups. */
static __always_inline struct rq *run_queue(void)
{
    struct task_struct *task = bpf_get_current_task_btf();

    return bpf_core_field_exists(task->se.cfs_rq) ? BPF_CORE_READ(task, se.cfs_rq, rq) : NULL;
}

/* What the scheduler has left out of this CPU's tasks' time. 0 if it leaves nothing out. */
static __always_inline u64 stolen_ns(void)
{
    const struct rq___steal *queue = (const void *)run_queue();

    return bpf_core_field_exists(queue->prev_steal_time_rq)
               ? BPF_CORE_READ(queue, prev_steal_time_rq)
               : 0;
}

static __always_inline struct perf_event *event_of(struct bpf_perf_event_data *context)
{
    return BPF_CORE_READ((struct bpf_perf_event_data_kern *)context, event);
}

static __always_inline u64 time_in_this_turn(void)
{
    const struct task_struct *task = bpf_get_current_task_btf();

    return task->se.sum_exec_runtime - task->se.prev_sum_exec_runtime;
}

/* False if the tick stands for stolen time. */
static __always_inline bool check_timing(struct bpf_perf_event_data *context, struct tick *tick)
{
    struct tick_timing *timing = LOOKUP(tick_timings, 0);
    struct perf_event *event = event_of(context);
    u64 due = BPF_CORE_READ(event, hw.hrtimer._softexpires) + clock_offset;
    /* The context has the period that the event was opened with. */
    u64 period = BPF_CORE_READ(event, hw.sample_period);

    if (!timing || !period)
        return true;
    tick->late_ns = tick->start > due ? tick->start - due : 0;

    u64 clock = bpf_get_attach_cookie(context) % CLOCKS_PER_CPU, overruns = tick->late_ns / period;

    u64 missed = tick_count_missed(&timing->clocks[clock], period, due, tick->late_ns);

    /* A clock stays throttled while its CPU idles, and that time was not this thread's. */
    u64 most = missed ? time_in_this_turn() / period + 1 : 0;

    tick->skipped = overruns + (missed < most ? missed : most);
    timing->ticks++;
    return tick->late_ns <= LATE_TICK_NS ||
           !tick_was_stolen(timing, stolen_ns(), settings.tick_ns, overruns);
}

/* The thread that has just been woken on this idle CPU, or null if the tick fell due before the
 * wake-up. The scheduler charges a thread from then on, while the CPU is still leaving its idle
 * loop. */
static __always_inline struct task_struct *find_woken(struct bpf_perf_event_data *context,
                                                      const struct tick *tick)
{
    struct rq *queue = run_queue();
    struct perf_event *event = event_of(context);
    struct bpf_perf_event_value unused;

    if (!BPF_CORE_READ(queue, nr_running))
        return NULL;

    /* The due time and the wake-up are on different clocks, so both are read now. Reading the
     * event puts the scheduler's in its prev_count. */
    bpf_perf_prog_read_value(context, &unused, sizeof(unused));

    s64 since_due = (s64)(clock_now() - tick->start + tick->late_ns);
    s64 since_waking =
        BPF_CORE_READ(event, hw.prev_count.a.a.counter) - BPF_CORE_READ(queue, clock);
    void *newest = BPF_CORE_READ(queue, cfs_tasks.next);

    return since_waking > since_due && newest != &queue->cfs_tasks
               ? newest - bpf_core_field_offset(struct task_struct, se.group_node)
               : NULL;
}

/* Global, or its record would take stack from every walk. */
GLOBAL int tick_charge_woken(u64 task, u64 start)
{
    struct sample_record sample = {.type = RECORD_SAMPLE, .flags = SAMPLE_WAKING, .time = start};

    if (!task || !target_identify_by_address((struct task_struct *)task, &sample.thread))
        return 0;

    struct thread_state *thread = find_or_add(&threads, &sample.thread);

    if (!thread) {
        count(untracked_ticks, 1);
        return 0;
    }
    thread->counts[THREAD_TICKS]++;
    if (!send_record(&sample, sizeof(sample), false))
        count(lost_ticks, 1);
    return cost_charge(COST_TICKS, start);
}

SEC("perf_event")
int on_tick(struct bpf_perf_event_data *context)
{
    struct tick tick = {.start = clock_now()};
    struct thread_key key;

    if (!check_timing(context, &tick))
        return 0;
    if (!bpf_get_current_task_btf()->pid) {
        tick_charge_woken((u64)find_woken(context, &tick), tick.start);
        return 0;
    }
    if (!target_identify(bpf_get_current_task_btf(), &key))
        return 0;
    if (tick.skipped)
        count(skipped_ticks, tick.skipped);

    struct capture *capture = LOOKUP(tick_captures, bpf_get_smp_processor_id());
    struct thread_state *thread = target_thread(key);

    if (!capture || !thread) {
        count(untracked_ticks, 1);
        return 0;
    }
    thread->counts[THREAD_TICKS]++;
    capture_begin_current(capture, &key);
    if (!cost_allows_tick_stack(&thread->tick_budget)) {
        capture->sample.flags = SAMPLE_UNWALKED;
    } else {
        if (!tick_is_in_user_mode(context))
            capture_kernel_stack(capture, context);
        capture_stacks(capture, thread);
    }
    if (!capture_send(capture, thread))
        count(lost_ticks, 1);
    cost_charge_tick(&thread->tick_budget, tick.start);
    return 0;
}
