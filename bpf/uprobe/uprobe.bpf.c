/* The program behind every uprobe and USDT probe. The site's cookie says what to do. */
#include "track/cost.h"
#include "uprobe/counting.h"
#include "track/current_stack.h"
#include "track/target.h"
#include "uprobe/actions.h"
#include "uprobe/own_stack.h"

DEFINE_HASH(probe_actions, u32, struct probe_action, MAX_PROBE_ACTIONS);

GLOBAL int uprobe_unwind(struct probe_thread *thread, u64 from, u64 to)
{
    if (!thread || from > to)
        return 0;
    thread->event.low = from;
    thread->event.anchor = to;
    /* The frames of each context that is left, then those of the stack that it lands on. */
    for (int i = 0; i <= 2 * MAX_NESTED_SCOPES; i++) {
        frames_unwind(thread);
        if (!scopes_unwind(thread))
            break;
    }
    return 0;
}

/* glibc scrambles the pointers in a jmp_buf with a secret; musl does not. */
GLOBAL u64 uprobe_longjmp_target(u64 buffer, u64 stack_pointer)
{
    u64 saved = read_target_word(buffer + JMP_BUF_SP);

    if (saved - stack_pointer < 1ULL << 32)
        return saved;
    return unscramble_pointer(saved, task_pointer_guard(bpf_get_current_task_btf()));
}

GLOBAL int uprobe_applies(struct probe_thread *thread, const struct probe_action *action)
{
    NOT_NULL(thread && action);
    if ((action->flags & ACTION_IS_CONDITIONAL) &&
        !jump_is_taken(action->condition, thread->event.cpu_flags, thread->event.registers))
        return 0;
    if (result_failed(thread, action, RESULT_CONDITION))
        count_probe(unreadable, 1);
    return !result_is_given(action, RESULT_CONDITION) ||
           result_value(thread, action, RESULT_CONDITION);
}

static __always_inline void add_to_counter(struct probe_thread *thread,
                                           const struct probe_action *action)
{
    if (result_failed(thread, action, RESULT_VALUE))
        count_probe(unreadable, 1);
    count_probe(sections[action->section % MAX_PROBE_SECTIONS],
                result_value(thread, action, RESULT_VALUE));
    if (settings.features.statistics)
        counting_add(thread, action->slots[0], result_value(thread, action, RESULT_VALUE));
}

#define RUN_HOOK(name)                                                                             \
    if (settings.features.statistics && action->runtime == RUNTIME_##name)                         \
        name##_hook(thread, action);

static long run_action(u32 turn, struct probe_thread **state)
{
    struct probe_thread *thread = *state;
    struct probe_event *event = &thread->event;
    const struct probe_action *action = LOOKUP(probe_actions, event->action_id + turn);

    if (!action)
        return 1;
    if (action->operation_count)
        expression_evaluate(thread, action);
    if (((action->flags & ACTION_IS_CONDITIONAL) || result_is_given(action, RESULT_CONDITION)) &&
        !uprobe_applies(thread, action))
        return 0;
    event->anchor =
        event->registers[action->anchor_register % REGISTER_COUNT] + action->anchor_offset;
    event->section = action->section;
    event->pairing = action->pairing;
    switch (action->kind) {
    case ACTION_FRAME_ENTER:
        frame_enter(thread, action);
        break;
    case ACTION_FRAME_RETURN:
        frame_return(thread, action);
        break;
    case ACTION_FRAME_UNWIND:
        frames_unwind_to_depth(thread, action);
        break;
    case ACTION_LOOP_BACK:
        frame_loop_back(thread, action);
        break;
    case ACTION_CONTEXT_ENTER:
    case ACTION_PHASE_ENTER:
        scope_enter(thread, action);
        break;
    case ACTION_CONTEXT_RETURN:
    case ACTION_PHASE_RETURN:
        scope_return(thread, action);
        break;
    case ACTION_CONTEXT_CLOSE:
        scope_close_context(thread, action);
        break;
    case ACTION_COUNT:
        add_to_counter(thread, action);
        break;
    case ACTION_HOOK:
        FOR_EACH_HOOKED_RUNTIME(RUN_HOOK)
        break;
    case ACTION_SLOW_PATH:
        if (settings.features.heap)
            heap_take_slow_path(thread, action);
        break;
    case ACTION_FREE:
    case ACTION_ALLOC_ENTER:
    case ACTION_ALLOC_RETURN:
        if (settings.features.allocators)
            heap_act(thread, action);
        break;
    case ACTION_THROW:
        thread->thrown_from = event->anchor;
        break;
    case ACTION_CATCH:
        uprobe_unwind(thread, thread->thrown_from, event->anchor);
        break;
    case ACTION_LONGJMP:
        uprobe_unwind(
            thread, event->anchor,
            uprobe_longjmp_target(result_value(thread, action, RESULT_VALUE), event->anchor));
        break;
    case ACTION_SWAP_STACK:
        stack_swap(thread, action);
        break;
    default:
        break;
    }
    return 0;
}

GLOBAL int uprobe_begin_thread(struct probe_thread *thread)
{
    NOT_NULL(thread);

    const struct thread_key *key = &thread->key;

    thread->stack = thread->own_stack =
        shadow_stack_id(key->image, OWNER_THREAD, key->start_time + key->tid);

    /* Tells user space of the thread, which may never get a tick. */
    struct sample_record announcement = {
        .type = RECORD_SAMPLE, .flags = SAMPLE_KEYED, .thread = *key};

    bpf_get_current_comm(announcement.comm, sizeof(announcement.comm));
    announcement.thread_pointer = task_thread_pointer(bpf_get_current_task_btf());
    send_record(&announcement, sizeof(announcement), true);
    return 0;
}

/* What needs a stack comes last, as only here are there enough levels of calls left for one. */
static __always_inline void finish_hit(struct probe_thread *thread, const struct thread_key *key)
{
    struct allocation *allocation = &thread->allocation;
    struct counting *counting = counting_now();
    bool is_counted =
        counting && (counting->has_pending || counting->ticket) && !counting->has_stack &&
        (counting->has_place ? settings.features.counter_stacks : counting_needs_stack());

    if ((settings.features.allocators || settings.features.statistics) &&
        (allocation->wants_stack || is_counted)) {
        u64 stack = keyed_stack_take(key, target_thread(*key),
                                     allocation->wants_stack ? allocation->sample_flags : 0);

        if (is_counted) {
            counting->stack = stack;
            counting->has_stack = true;
        }
        if (settings.features.allocators && allocation->wants_stack)
            heap_stack_taken(thread, stack);
    }
    if (counting && (counting->has_pending || counting->ticket))
        counting_enter(thread, counting);
}

static __always_inline void run_site(struct pt_regs *context, struct probe_thread *thread,
                                     const struct thread_key *key, union probe_site site)
{
    struct probe_event *event = &thread->event;

    probe_registers(context, event->registers, &event->pc, &event->cpu_flags);
    event->window_address = 1;
    event->action_id = site.first_action;
    event->now = clock_now();
    if (settings.features.capture_at_calls && site.wants_stack) {
        event->native_stack =
            keyed_stack_take(key, target_thread(*key), SAMPLE_AT_ENTRY | SAMPLE_CALL);
        event->now = clock_now();
    }
    if (settings.features.statistics && thread->contexts.depth)
        context_read_heap(thread);
    bpf_loop(site.action_count, run_action, &thread, 0);
    finish_hit(thread, key);
}

/* The time that a hit spends off the CPU is no cost, so such a hit counts with its trap alone.
 *
 * Most calls of an allocator take next to no time. So what passes between the hits at their start
 * and at their end is the cost of a trap, as it is in the target itself. */
GLOBAL int uprobe_charge(struct probe_thread *thread, u64 start, u64 switches, u32 is_stepped)
{
    bool has_stayed = current_switches() == switches;
    u64 end = start + (u32)cost_charge(COST_PROBES, has_stayed ? start : clock_now());

    count_probe(stepped_hits, is_stepped);
    if (!thread || !settings.features.allocators)
        return 0;
    if (start - thread->entered_allocator_at < probe_control.longest_trap_ns) {
        count_probe(timed_traps, 1);
        count_probe(timed_traps_ns, start - thread->entered_allocator_at);
    }
    thread->entered_allocator_at = thread->allocation.anchor && has_stayed && !is_stepped ? end : 0;
    return 0;
}

static __always_inline int handle_hit(struct pt_regs *context)
{
    union probe_site site = {.cookie = bpf_get_attach_cookie(context)};
    struct thread_key key;

    decline_private_stack(context);
    /* The tracer's first probe is on itself, for this check. It probes no target unless the frames
     * are on the thread's own stack. */
    if (!probe_control.has_own_stack) {
        probe_control.has_own_stack = frames_are_on_own_stack();
        return 0;
    }

    u64 start = clock_now(), switches = current_switches();

    if (!site.action_count || !target_identify(bpf_get_current_task_btf(), &key))
        return 0;

    struct probe_thread *thread = NULL;

    /* A hit costs its trap also while the other probes are still going in. */
    if (probe_control.is_enabled) {
        thread = find_or_add(&probe_threads, &key);
        if (!thread || (!thread->key.image && !counting_begin_thread())) {
            count_probe(without_room, 1);
        } else {
            if (!thread->key.image) {
                thread->key = key;
                uprobe_begin_thread(thread);
            }
            run_site(context, thread, &key, site);
            count_probe(hits, 1);
        }
    }
    return uprobe_charge(thread, start, switches, site.is_stepped);
}

/* A program is loaded for one way of attaching: a perf event for each probe, or a link for many. */
SEC("uprobe.s")
int on_probe(struct pt_regs *context)
{
    return handle_hit(context);
}

SEC("uprobe.s")
int on_linked_probe(struct pt_regs *context)
{
    return handle_hit(context);
}
