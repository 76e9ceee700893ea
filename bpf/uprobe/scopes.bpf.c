/* Which context and phase a thread is in, and so which shadow stack it runs. */
#include "uprobe/actions.h"

/* Where ucontext keeps the stack pointer. */
#define UCONTEXT_SP (UCONTEXT_REGISTERS + 8 * UCONTEXT_WORD(REGISTER_SP))

/* The shadow stack of each native stack that swapcontext() has left, by its stack pointer. */
DEFINE_HASH(parked_stacks, u64, u64, MAX_SHADOW_STACKS);

static __always_inline bool is_for_context(const struct probe_action *action)
{
    return action->kind == ACTION_CONTEXT_ENTER || action->kind == ACTION_CONTEXT_RETURN;
}

static __always_inline u64 context_stack(struct probe_thread *thread,
                                         const struct probe_action *action)
{
    return shadow_stack_id(thread->key.image, OWNER_CONTEXT,
                           result_value(thread, action, RESULT_VALUE));
}

static __always_inline u64 context_id(struct probe_thread *thread,
                                      const struct probe_action *action)
{
    return result_value(thread, action, RESULT_VALUE) ?: CONTEXT_ID_ZERO;
}

GLOBAL int scope_leave(struct probe_thread *thread, int is_context)
{
    NOT_NULL(thread);

    struct scopes *scopes = is_context ? &thread->contexts : &thread->phases;
    const struct scope *scope = scope_top(scopes);

    if (!scope)
        return 0;
    scopes->depth--;
    scopes->untracked = 0;
    if (is_context)
        shadow_switch(thread, scope->outer_stack);
    return 0;
}

/* Whether a new scope takes the place of the innermost one. */
static __always_inline bool replaces(const struct scope *top, const struct probe_event *event,
                                     bool is_context)
{
    if (top->pairing == PAIR_BY_SWITCH)
        return top->section == event->section;
    if (top->pairing != PAIR_BY_CALL ||
        (top->anchor == event->anchor && top->section != event->section))
        return false;
    /* A context may run on a stack of its own, which can lie anywhere. */
    return call_has_ended(top->anchor, top->return_address,
                          is_context && top->anchor != event->anchor ? 0 : event->anchor);
}

GLOBAL int scope_leave_replaced(struct probe_thread *thread, int is_context)
{
    const struct scope *top =
        thread ? scope_top(is_context ? &thread->contexts : &thread->phases) : NULL;

    if (!top || !replaces(top, &thread->event, is_context))
        return 0;
    if (top->pairing == PAIR_BY_CALL)
        count_probe(abandoned, 1);
    scope_leave(thread, is_context);
    return 1;
}

/* A size that the expression's last step loads can be read again while the context runs. */
GLOBAL int scope_count_context(struct probe_thread *thread, const struct probe_action *action)
{
    struct counting *counting = counting_now();

    if (!counting || !thread || !action)
        return 0;

    const struct scope *scope = &thread->contexts.items[thread->contexts.depth % MAX_NESTED_SCOPES];

    struct open_context *open = &counting->contexts[thread->contexts.depth % MAX_NESTED_SCOPES];
    u64 index = action->results[RESULT_HEAP];

    const struct context_state *known = context_find(thread->key.image, context_id(thread, action));

    /* Without a `close`, only another name shows that the id has been reused. */
    if (known && known->label != scope->label)
        context_close(thread, counting, context_id(thread, action));
    counting->place = (struct context_place){context_id(thread, action), 0, RUNTIME_probes, false};
    *open = (struct open_context){
        counting->place.id, context_open(thread->key.image, &counting->place, scope->label), 0, 0};
    context_set_heap(thread->key.image, open->id, scope->heap_bytes);
    opaque(index);
    if (index >= MAX_PROBE_OPERATIONS || !scope->heap_bytes)
        return 0;

    const struct probe_operation *last = &action->operations[index];

    if (last->code == OP_LOAD) {
        open->heap_address = thread->event.values[EVENT_SLOT(last->a)] + last->value;
        open->heap_width = last->b;
    }
    return 0;
}

GLOBAL int scope_enter(struct probe_thread *thread, const struct probe_action *action)
{
    NOT_NULL(thread && action);

    bool is_context = is_for_context(action);
    struct scopes *scopes = is_context ? &thread->contexts : &thread->phases;

    for (int i = 0; i < MAX_NESTED_SCOPES && scope_leave_replaced(thread, is_context); i++)
        ;
    if (scopes->depth >= MAX_NESTED_SCOPES) {
        scopes->untracked++;
        count_probe(without_room, 1);
        return 0;
    }

    u64 id = result_is_given(action, RESULT_NAME) ? 0 : result_value(thread, action, RESULT_VALUE);
    u64 label = action->name_key ?: name_read(thread, action, id);
    struct scope *scope = &scopes->items[scopes->depth % MAX_NESTED_SCOPES];

    scope->label = label;
    scope->anchor = thread->event.anchor;
    scope->outer_stack = thread->stack;
    scope->section = action->section;
    scope->pairing = action->pairing;
    scope->return_address = action->pairing == PAIR_BY_CALL ? call_mark(scope->anchor) : 0;
    scope->heap_bytes =
        result_value(thread, action, RESULT_HEAP) +
        (result_is_given(action, RESULT_HEAP) && !result_failed(thread, action, RESULT_HEAP));
    if (settings.features.statistics && is_context)
        scope_count_context(thread, action);
    barrier(); /* a tick must not see the scope before it is whole */
    scopes->depth++;
    if (!is_context)
        return 0;
    if (result_failed(thread, action, RESULT_VALUE))
        count_probe(unreadable, 1);
    id = context_stack(thread, action);
    shadow_switch(thread, id);

    /* Its frames were entered on some other thread's stack, or at another depth of this one's. */
    struct shadow_stack *stack = find_shadow_stack(id);

    if (stack)
        stack->anchored_from = stack->depth;
    return 0;
}

/* How many scopes end with the one that this return is for. 0 if it has none. */
GLOBAL int scope_count_ending(struct scopes *scopes, const struct probe_event *event)
{
    for (u32 i = MAX_NESTED_SCOPES; scopes && event && i--;) {
        const struct scope *scope = &scopes->items[i];

        if (i < scopes->depth && scope->section == event->section &&
            (scope->pairing != PAIR_BY_CALL || scope->anchor == event->anchor))
            return (int)(scopes->depth - i);
    }
    return 0;
}

GLOBAL int scope_return(struct probe_thread *thread, const struct probe_action *action)
{
    NOT_NULL(thread && action);

    bool is_context = is_for_context(action);
    struct scopes *scopes = is_context ? &thread->contexts : &thread->phases;

    if (scopes->untracked) {
        scopes->untracked--;
        return 0;
    }

    int ending = scope_count_ending(scopes, &thread->event);

    if (ending > 1)
        count_probe(abandoned, ending - 1);
    for (int i = 0; i < MAX_NESTED_SCOPES && i < ending; i++)
        scope_leave(thread, is_context);
    if (ending)
        return 0;
    count_probe(unmatched_returns, 1);
    /* The tracer attached inside this context, so the frames that it has seen leave with it. */
    if (is_context && !scopes->depth)
        shadow_close(thread->stack, thread->event.now, DROP_ABANDONED);
    return 0;
}

GLOBAL int scope_close_context(struct probe_thread *thread, const struct probe_action *action)
{
    NOT_NULL(thread && action);

    u64 id = context_stack(thread, action);

    struct counting *counting = counting_now();

    if (counting)
        context_close(thread, counting, context_id(thread, action));
    /* A coroutine that runs to its end is closed without having been suspended. */
    if (thread->stack == id && thread->contexts.depth && thread->event.pairing != PAIR_BY_CALL)
        scope_leave(thread, true);
    return shadow_close(id, thread->event.now, DROP_AT_EXIT);
}

/* Leaves one scope that a longjmp or an exception has passed. Returns 0 if there is none. */
GLOBAL int scopes_unwind(struct probe_thread *thread)
{
    for (int is_context = 0; thread && is_context < 2; is_context++) {
        const struct scope *scope = scope_top(is_context ? &thread->contexts : &thread->phases);

        if (scope && scope->pairing != PAIR_BY_SWITCH && scope->anchor >= thread->event.low &&
            scope->anchor - (scope->pairing == PAIR_BY_CALL) < thread->event.anchor) {
            count_probe(unwound, 1);
            scope_leave(thread, is_context);
            return 1;
        }
    }
    return 0;
}

/* For swapcontext(from, to) and setcontext(to). */
GLOBAL int stack_swap(struct probe_thread *thread, const struct probe_action *action)
{
    NOT_NULL(thread && action);

    u64 image = thread->key.image, id = thread->stack;
    u64 from = shadow_stack_id(image, OWNER_COROUTINE, thread->event.anchor);
    u64 to =
        shadow_stack_id(image, OWNER_COROUTINE,
                        read_target_word(result_value(thread, action, RESULT_VALUE) + UCONTEXT_SP));
    const struct shadow_stack *stack = find_shadow_stack(id);
    const u64 *parked = bpf_map_lookup_elem(&parked_stacks, &to);
    u64 next = parked ? *parked : hash_mix(to, thread->event.now);

    count_probe(stack_switches, 1);
    if (parked)
        bpf_map_delete_elem(&parked_stacks, &to);
    if (!(action->flags & ACTION_SAVES_STACK)) {
        /* To a place that no swapcontext() left, it is a longjmp: the next event sorts it out. */
        if (!parked)
            return 0;
        shadow_close(id, thread->event.now, DROP_ABANDONED);
    } else if (((stack && stack->depth) || id == thread->own_stack) &&
               bpf_map_update_elem(&parked_stacks, &from, &id, BPF_ANY)) {
        count_probe(without_room, 1);
    }
    return shadow_switch(thread, next);
}
