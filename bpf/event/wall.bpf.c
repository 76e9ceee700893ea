/* Times each thread's states from the scheduler's events. Time off the CPU goes to the stack that
 * the thread left it with. Time on it is only summed here; the ticks tell its stacks.
 *
 * While stacks are within their budget, each is taken as the thread leaves the CPU. Past that, a
 * wait in a system call is deferred: at the call's end the user stack is still the same, and the
 * length is known. Long waits then all get their stack, and short ones are sampled by their time.
 */
#include "track/cost.h"
#include "event/slices.h"
#include "event/wall.h"
#include "track/bank.h"

#define TASK_DEAD 0x80

/* The time that one stack stands for grows from this, once stacks are over their budget. */
#define SHORTEST_GAP_NS 16000

/* How long a preempted thread waits says nothing of its stack, so a recent one is a fair sample. */
#define PREEMPTED_STACK_LIFE_NS 10000000

#define SHORTEST_SLICE_NS 100000

volatile struct wall_control wall_control;
volatile struct slice_control slice_controls[SLICE_KIND_COUNT];

static __always_inline struct tally *tally_of_stack(const struct thread_key *thread, u64 stack)
{
    return tally_of(thread, in_active_bank(tally_key(thread, stack)));
}

/* Sends a wait that ended at `thread->since` for the time axis. Short waits are added up, and the
 * one that fills a step of the axis stands for them all. */
GLOBAL int wall_send_slice(struct wall_thread *thread, u64 stack, u32 state, u64 ns)
{
    NOT_NULL(thread);

    u64 shortest = slice_controls[SLICE_WAIT].shortest_ns ?: SHORTEST_SLICE_NS;

    if (ns < shortest) {
        thread->unsent_ns += ns;
        if (thread->unsent_ns < shortest)
            return 0;
        ns = shortest;
        thread->unsent_ns -= shortest;
    }
    return slice_send(
        &(struct slice_record){
            .state = state, .thread = thread->key, .end = thread->since, .ns = ns, .key = stack},
        SLICE_WAIT);
}

/* Gives the time that has been kept back to a stack, or with 0 to none. */
GLOBAL int wall_settle(struct wall_thread *thread, u64 stack)
{
    NOT_NULL(thread);

    struct tally *tally = tally_of_stack(&thread->key, stack);

    for (int state = 0; tally && state < WALL_STATE_COUNT; state++)
        tally->values[TALLY_RUNNING + state] += thread->deferred_ns[state];
    if (settings.features.wait_slices) {
        const u64 *ns = thread->deferred_ns;

        wall_send_slice(thread, stack,
                        ns[WALL_GIL]       ? WALL_GIL
                        : ns[WALL_BLOCKED] ? WALL_BLOCKED
                                           : WALL_RUNNABLE,
                        ns[WALL_RUNNABLE] + ns[WALL_BLOCKED] + ns[WALL_GIL]);
    }
    __builtin_memset(thread->deferred_ns, 0, sizeof(thread->deferred_ns));
    thread->is_deferred = false;
    return 0;
}

GLOBAL int wall_change(struct wall_thread *thread, u32 next_state, u64 now)
{
    NOT_NULL(thread);

    u64 start = wall_control.start, since = thread->since > start ? thread->since : start;
    u64 elapsed = start && now > since ? now - since : 0, state = thread->state % WALL_STATE_COUNT;

    /* A deferred wait has a stack only if the tracer has walked the thread from outside. */
    if (thread->is_deferred && thread->stack)
        wall_settle(thread, thread->stack);
    thread->since = now;
    if (thread->is_deferred && state != WALL_RUNNING) {
        thread->deferred_ns[state] += elapsed;
    } else if (elapsed) {
        struct tally *tally = tally_of_stack(&thread->key, thread->stack);

        if (tally)
            tally->values[TALLY_RUNNING + state] += elapsed;
        if (settings.features.wait_slices && state != WALL_RUNNING)
            wall_send_slice(thread, thread->stack, state, elapsed);
    }
    thread->state = next_state;
    return 0;
}

static __always_inline u64 system_call_identity(struct task_struct *task)
{
    const struct pt_regs *regs = task_registers(task);
    u64 place = hash_mix(registers_stack_pointer(regs), registers_program_counter(regs));

    return hash_mix(hash_mix(place, system_call_first_argument(regs)), registers_system_call(regs));
}

static __always_inline bool will_end_system_call(struct task_struct *task)
{
    s64 call = task_system_call(task);

    return call >= 0 && task_system_call_is_running(task) && call != SYSCALL_EXECVE &&
           call != SYSCALL_EXECVEAT && call != SYSCALL_EXIT && call != SYSCALL_EXIT_GROUP;
}

/* Returns whether the wait that begins now can do without a walk. */
GLOBAL int wall_spare_walk(struct wall_thread *thread, u32 is_runnable)
{
    NOT_NULL(thread);

    struct task_struct *task = bpf_get_current_task_btf();

    /* The kernel has skipped the program at the end of that call. */
    if (thread->is_deferred && thread->deferred_place != system_call_identity(task))
        wall_settle(thread, 0);
    if (!thread->is_deferred && !cost_stack_gap(COST_WALL, thread->since, SHORTEST_GAP_NS))
        return 0;
    if (thread->is_deferred || (wall_control.can_defer && will_end_system_call(task))) {
        thread->is_deferred = thread->needs_stack = true;
        thread->deferred_place = system_call_identity(task);
        return 1;
    }
    wall_control.wants_to_defer = true;
    if (!is_runnable || thread->since - thread->preempted_at > PREEMPTED_STACK_LIFE_NS)
        return 0;
    thread->stack = thread->preempted_stack;
    return 1;
}

static __always_inline void leave_cpu(struct task_struct *task, bool is_runnable, bool is_dead)
{
    u64 address = (u64)task;
    struct thread_key key;
    bool is_ours = target_identify(task, &key);
    struct wall_thread *thread =
        is_ours && !is_dead ? wall_thread_of(task) : bpf_map_lookup_elem(&wall_threads, &address);

    if (!thread)
        return;

    u64 now = thread->left_cpu_at = clock_now();

    if (is_ours)
        thread->key = key;
    wall_change(thread, is_runnable ? WALL_RUNNABLE : WALL_BLOCKED, now);
    if (is_dead || !is_ours) {
        if (thread->is_deferred)
            wall_settle(thread, 0);
        bpf_map_delete_elem(&wall_threads, &address);
        return;
    }
    if (!wall_spare_walk(thread, is_runnable)) {
        struct thread_state *state = target_thread(key);

        thread->stack = keyed_stack_take(&key, state, 0);
        if (is_runnable) {
            thread->preempted_stack = thread->stack;
            thread->preempted_at = now;
        } else if (state && state->awaits_gil) {
            thread->state = WALL_GIL;
        }
        cost_charge_stack(COST_WALL, now);
    }
    cost_charge(COST_WALL, now);
}

SEC("tp_btf/sched_switch")
int BPF_PROG(on_switch, bool is_preempted, struct task_struct *previous, struct task_struct *next,
             unsigned previous_state)
{
    if (previous->pid)
        leave_cpu(previous, is_preempted || !previous_state, previous_state == TASK_DEAD);

    struct wall_thread *thread = next->pid ? LOOKUP(wall_threads, (u64)next) : NULL;

    if (thread) {
        wall_change(thread, WALL_RUNNING, clock_now());
        thread->stack = thread->needs_stack = 0;
        cost_charge(COST_WALL, thread->since);
    }
    return 0;
}

/* Samples a deferred wait, and scales its time to what its stack will stand for. Returns 0 if the
 * wait is not sampled, and so needs no stack. */
GLOBAL int wall_weigh(struct wall_thread *thread, u64 now)
{
    NOT_NULL(thread);

    u64 *ns = thread->deferred_ns, all = ns[WALL_RUNNABLE] + ns[WALL_BLOCKED];
    u64 gap = cost_stack_gap(COST_WALL, now, SHORTEST_GAP_NS);
    u64 weight = sampler_weigh(&thread->sampler, all, gap);

    thread->is_deferred = false;
    if (all < gap) {
        count(wall_sampled_ns, all);
        ns[WALL_RUNNABLE] = all ? weight * ns[WALL_RUNNABLE] / all : 0;
        ns[WALL_BLOCKED] = weight - ns[WALL_RUNNABLE];
    }
    return weight != 0;
}

SEC("tp_btf/sys_exit")
int BPF_PROG(on_wait_end)
{
    struct task_struct *task = bpf_get_current_task_btf();
    struct wall_thread *thread = LOOKUP(wall_threads, (u64)task);

    if (!thread)
        return 0;
    if (!thread->is_deferred) {
        count_in(costs, of[COST_WALL].system_calls, 1);
        return 0;
    }

    u64 now = clock_now();

    if (thread->deferred_place != system_call_identity(task)) {
        wall_settle(thread, 0);
    } else if (wall_weigh(thread, now)) {
        struct thread_state *state = target_thread(thread->key);
        u64 stack = keyed_stack_take(&thread->key, state, 0);

        if (state && state->awaits_gil) {
            thread->deferred_ns[WALL_GIL] = thread->deferred_ns[WALL_BLOCKED];
            thread->deferred_ns[WALL_BLOCKED] = 0;
        }
        wall_settle(thread, stack);
        cost_charge_stack(COST_WALL, now);
    }
    cost_charge(COST_WALL, now);
    return 0;
}

SEC("tp_btf/sched_wakeup")
int BPF_PROG(on_wake, struct task_struct *task)
{
    struct wall_thread *thread = LOOKUP(wall_threads, (u64)task);

    if (thread && thread->state >= WALL_BLOCKED) {
        wall_change(thread, WALL_RUNNABLE, clock_now());
        cost_charge(COST_WALL, thread->since);
    }
    return 0;
}

/* A launched command, or one that enters a container, becomes the target's as it runs. */
SEC("tp_btf/sched_process_exec")
int BPF_PROG(on_wall_exec, struct task_struct *task)
{
    struct thread_key key;
    struct wall_thread *thread = target_identify(task, &key) ? wall_thread_of(task) : NULL;

    if (thread && thread->key.image)
        wall_change(thread, WALL_RUNNING, clock_now());
    if (thread) {
        thread->key = key;
        thread->preempted_at = 0;
    }
    return 0;
}

/* A new thread waits for a CPU before it has a stack of its own. */
SEC("tp_btf/sched_wakeup_new")
int BPF_PROG(on_first_wake, struct task_struct *task)
{
    struct thread_key key;
    struct wall_thread *thread = target_identify(task, &key) ? wall_thread_of(task) : NULL;

    if (thread) {
        thread->key = key;
        thread->state = WALL_RUNNABLE;
    }
    return 0;
}
