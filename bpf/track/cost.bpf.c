#include "track/cost.h"
#include "track/target.h"

/* Stacks are free up to this debt, so that a burst keeps all of its own. Past it, each further step
 * of debt halves their number. */
#define FREE_DEBT_NS 2000000
#define DEBT_PER_HALVING_NS 250000
#define MAX_HALVINGS 16

volatile struct cost_control cost_control;

DEFINE_ARRAY(stack_budgets, BPF_MAP_TYPE_PERCPU_ARRAY, struct cost_budget, COST_SOURCE_COUNT);

/* No run takes longer than this. The rest was preemption, or a pause of the virtual CPU. */
static __always_inline u64 cost_since(u64 start)
{
    u64 elapsed = clock_now() - start, longest = settings.max_walk_ns + settings.max_walk_ns / 4;

    return elapsed < longest ? elapsed : longest;
}

static __always_inline struct source_cost *cost_of(u64 source)
{
    struct costs *all = LOOKUP(costs, 0);

    if (!all || source >= COST_SOURCE_COUNT)
        return NULL;
    /* Or the compiler adds the offset ahead of the checks, which the verifier refuses. */
    opaque(all);
    opaque(source);
    return source < COST_SOURCE_COUNT ? &all->of[source] : NULL;
}

GLOBAL int cost_charge(u32 source, u64 start)
{
    struct source_cost *cost = cost_of(source);

    if (!cost)
        return 0;

    u64 ns = cost_since(start);

    __sync_fetch_and_add(&cost->ns, ns);
    __sync_fetch_and_add(&cost->runs, 1);
    return (int)ns;
}

static __always_inline void repay(struct cost_budget *budget, u64 earned_ns)
{
    budget->debt_ns = budget->debt_ns > earned_ns ? budget->debt_ns - earned_ns : 0;
}

GLOBAL int cost_charge_tick(struct cost_budget *budget, u64 start)
{
    NOT_NULL(budget);
    budget->debt_ns += (u32)cost_charge(COST_TICKS, start);
    repay(budget, settings.tick_allowance_ns);
    return 0;
}

GLOBAL int cost_charge_stack(u32 source, u64 start)
{
    struct source_cost *cost = cost_of(source);
    struct cost_budget *budget = bpf_map_lookup_elem(&stack_budgets, &source);

    if (!cost || !budget)
        return 0;

    u64 ns = cost_since(start), most = DEBT_PER_HALVING_NS + 2 * budget->last_charge_ns;

    __sync_fetch_and_add(&cost->stack_ns, ns);
    /* One slow stack must not thin out those that follow it. */
    budget->last_charge_ns = ns < most ? ns : most;
    budget->debt_ns += budget->last_charge_ns;
    return 0;
}

GLOBAL u64 cost_stack_gap(u32 source, u64 now, u64 smallest)
{
    const u64 most_debt = FREE_DEBT_NS + MAX_HALVINGS * DEBT_PER_HALVING_NS;
    struct cost_budget *budget = bpf_map_lookup_elem(&stack_budgets, &source);
    u64 index = source;

    opaque(index);

    u64 divisor = index < COST_SOURCE_COUNT ? cost_control.stack_divisor[index] : 0;

    if (!budget || !divisor)
        return 0;

    u64 earned = now > budget->paid_until ? (now - budget->paid_until) / divisor : 0;

    budget->paid_until += earned * divisor;
    repay(budget, earned);

    u64 debt = budget->debt_ns = budget->debt_ns < most_debt ? budget->debt_ns : most_debt;
    u64 halvings = debt > FREE_DEBT_NS ? (debt - FREE_DEBT_NS) / DEBT_PER_HALVING_NS : 0;

    return halvings ? smallest << halvings : 0;
}

GLOBAL int cost_sample_system_call(u32 source)
{
    struct source_cost *cost = cost_of(source);

    if (cost && target_process(bpf_get_current_task_btf()))
        __sync_fetch_and_add(&cost->system_calls, SYSTEM_CALL_SAMPLE);
    return 0;
}

static long run_emptily(u32 turn, void *unused)
{
    target_process(bpf_get_current_task_btf());
    cost_charge(COST_SOURCE_COUNT, clock_now());
    clock_now();
    return 0;
}

/* Times what each run does before it starts its clock and after it stops it. */
SEC("syscall")
int query_untimed_part(u64 *ns)
{
    const u32 turns = 64;
    u64 start = clock_now();

    bpf_loop(turns, run_emptily, NULL, 0);
    *ns = (clock_now() - start) / turns;
    return 0;
}
