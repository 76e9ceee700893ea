/* The tick: a CPU-clock event on each CPU, which samples whatever thread of the target runs. */
#include "core/capture.h"
#include "core/cost.h"
#include "core/target.h"

/* A thread may run up this much debt, so that only a lasting cost is acted on. */
#define MAX_DEBT_NS 5000000

/* One for each CPU: a per-CPU map cannot hold a value this large. */
DEFINE_ARRAY(tick_captures, BPF_MAP_TYPE_ARRAY, struct capture, 1);

static void settle_cost(struct thread_state *thread, u64 start)
{
    u64 debt = thread->debt_ns + (u32)cost_charge(COST_TICKS, start);

    thread->debt_ns = debt > settings.tick_allowance_ns ? debt - settings.tick_allowance_ns : 0;
}

SEC("perf_event")
int on_tick(struct bpf_perf_event_data *context)
{
    u64 start = clock_now();
    struct thread_key key;

    if (!target_identify(bpf_get_current_task_btf(), &key))
        return 0;

    u32 cpu = bpf_get_smp_processor_id();
    struct capture *capture = bpf_map_lookup_elem(&tick_captures, &cpu);
    struct thread_state *thread = target_thread(&key);

    if (!capture || !thread) {
        count(untracked_ticks, 1);
        return 0;
    }
    thread->counts[THREAD_TICKS]++;
    capture_begin(capture, &key);
    if (thread->debt_ns > MAX_DEBT_NS) {
        capture->sample.flags = SAMPLE_UNWALKED;
    } else {
        if (!registers_are_user_mode(&context->regs))
            capture_kernel_stack(capture, context);
        capture_stacks(capture, thread, bpf_get_current_task_btf());
    }
    if (!capture_send(capture, thread))
        count(lost_ticks, 1);
    settle_cost(thread, start);
    return 0;
}
