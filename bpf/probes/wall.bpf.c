/* Times each thread's states from the scheduler's events. Time off the CPU goes to the stack that
 * the thread left it with. Time on it is only summed here; the ticks tell its stacks. */
#include "core/wall.h"
#include "probes/bank.h"

#define TASK_DEAD 0x80

/* Stacks may cost a thread these shares of its time on and off the CPU. Past that, a wait at a
 * known place reuses the stack from the last time there. */
#define RUNNING_SHARE 32
#define WAITING_SHARE 1024
#define MAX_DEBT_NS 2000000
#define MAX_COST_NS 100000

/* Time counts from here. Until it is set, threads are only followed. */
volatile u64 wall_start;

GLOBAL int wall_change(struct wall_thread *thread, u32 next_state)
{
    u64 now = bpf_ktime_get_ns();

    if (!thread)
        return 0;

    u64 since = thread->since > wall_start ? thread->since : wall_start,
        state = thread->state % WALL_STATE_COUNT;
    u64 elapsed = wall_start && now > since ? now - since : 0;
    u64 earned = elapsed / (state == WALL_RUNNING ? RUNNING_SHARE : WAITING_SHARE);
    struct tally *tally =
        elapsed ? tally_of(&thread->key, in_active_bank(tally_key(&thread->key, thread->stack)))
                : NULL;

    if (tally)
        tally->values[TALLY_RUNNING + state] += elapsed;
    if (thread->is_reused)
        count(wall_reused_ns, elapsed);
    thread->debt_ns -= earned < thread->debt_ns ? earned : thread->debt_ns;
    thread->since = now;
    thread->state = next_state;
    return 0;
}

/* The index of the wait with this signature, or else of the one to replace. */
GLOBAL u32 wall_find_wait(struct wall_thread *thread, u64 signature)
{
    for (u32 i = 0; thread && i < KNOWN_WAITS; i++)
        if (thread->waits[i].signature == signature)
            return i;
    return thread ? thread->next_wait++ : 0;
}

static __always_inline u64 signature_of(struct task_struct *task, const struct thread_key *key)
{
    const struct pt_regs *regs = task_registers(task);
    s64 call = registers_system_call(regs);

    return hash_mix(hash_mix(hash_mix(key->image, regs->sp), regs->ip),
                    call == SYSCALL_FUTEX ? regs->di : 0);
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
    if (is_ours)
        thread->key = key;
    wall_change(thread, is_runnable ? WALL_RUNNABLE : WALL_BLOCKED);
    if (is_dead || !is_ours) {
        bpf_map_delete_elem(&wall_threads, &address);
        return;
    }

    u64 signature = signature_of(task, &key);
    struct known_wait *wait = &thread->waits[wall_find_wait(thread, signature) % KNOWN_WAITS];

    thread->is_reused = wait->signature == signature && thread->debt_ns > MAX_DEBT_NS;
    if (!thread->is_reused) {
        struct thread_state *state = target_thread(&key);

        wait->stack = keyed_stack_take(&key, state, 0);
        wait->signature = signature;
        wait->awaits_gil = state && state->awaits_gil;

        u64 cost = bpf_ktime_get_ns() - thread->since;

        count(wall_stack_ns, cost);
        thread->debt_ns += thread->debt_ns > 2 * MAX_DEBT_NS ? 0
                           : cost < MAX_COST_NS              ? cost
                                                             : MAX_COST_NS;
    }
    thread->stack = wait->stack;
    if (!is_runnable && wait->awaits_gil)
        thread->state = WALL_GIL;
}

SEC("tp_btf/sched_switch")
int BPF_PROG(on_switch, bool is_preempted, struct task_struct *previous, struct task_struct *next,
             unsigned previous_state)
{
    u64 address = (u64)next;

    if (previous->pid)
        leave_cpu(previous, is_preempted || !previous_state, previous_state == TASK_DEAD);

    struct wall_thread *thread = next->pid ? bpf_map_lookup_elem(&wall_threads, &address) : NULL;

    if (thread) {
        wall_change(thread, WALL_RUNNING);
        thread->stack = thread->needs_stack = thread->is_reused = 0;
    }
    return 0;
}

SEC("tp_btf/sched_wakeup")
int BPF_PROG(on_wake, struct task_struct *task)
{
    u64 address = (u64)task;
    struct wall_thread *thread = bpf_map_lookup_elem(&wall_threads, &address);

    if (thread && thread->state >= WALL_BLOCKED)
        wall_change(thread, WALL_RUNNABLE);
    return 0;
}

/* A launched command, or one that enters a container, becomes the target's as it runs. */
SEC("tp_btf/sched_process_exec")
int BPF_PROG(on_wall_exec, struct task_struct *task)
{
    struct thread_key key;
    struct wall_thread *thread = target_identify(task, &key) ? wall_thread_of(task) : NULL;

    if (thread && thread->key.image)
        wall_change(thread, WALL_RUNNING);
    if (thread)
        thread->key = key;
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
