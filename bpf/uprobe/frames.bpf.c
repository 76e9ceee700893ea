/* Pairs enters with returns. Either may be missing, so each event first checks the frames that
 * are open against what it knows: the stack pointer, or the interpreter's depth. */
#include "uprobe/actions.h"
#include "track/bank.h"

/* How far down a return looks for an enter that it cannot place by the stack pointer. */
#define MAX_BLIND_SEARCH 64
#define NO_MATCH 0xffffffff

struct search {
    struct probe_event *event;
    struct shadow_stack *stack;
};

static __always_inline struct shadow_stack *
running_stack(struct probe_thread *thread, const struct probe_action *action, bool add)
{
    u64 id = thread->stack;

    thread->event.base = 0;
    if (action->flags & ACTION_IS_GO) {
        u64 goroutine = thread->event.registers[REGISTER_GOROUTINE];

        id = shadow_stack_id(thread->key.image, OWNER_GOROUTINE, goroutine);
        thread->event.base = read_target_word(goroutine + GOROUTINE_STACK_TOP);
    }

    struct shadow_stack *stack = add ? find_or_add(&shadow_stacks, &id) : find_shadow_stack(id);

    if (stack)
        stack->id = id;
    return stack;
}

/* At an enter: whether the entry at `event->scan - 1` is gone. */
GLOBAL int frame_is_gone(struct probe_event *event, struct shadow_stack *stack)
{
    if (!event || !stack || !event->scan)
        return 0;

    u32 index = event->scan - 1;
    const struct shadow_entry *entry = shadow_entry_at(stack, index);

    if (!entry)
        return 0;
    if (entry->pairing == PAIR_BY_DEPTH)
        return entry->section == event->section && (s64)entry->mark >= (s64)event->mark;
    if (!shadow_is_anchored(stack, entry, index))
        return 0;

    u64 anchor = entry->anchor + event->base;

    if (entry->pairing == PAIR_BY_CALL) {
        /* Another section's enter in this very call, or a point in the middle of it. */
        if (anchor == event->anchor && entry->section != event->section &&
            event->pairing == PAIR_BY_CALL)
            return entry->mark != event->mark;
        return call_has_ended(anchor, entry->mark, event->low);
    }
    /* At the same anchor is a caller in a flat loop, unless deeper frames show a jump. */
    return anchor < event->low ||
           (anchor == event->low && event->scan < stack->depth && event->pairing == PAIR_BY_STACK);
}

static long skip_gone(u32 turn, struct search *search)
{
    if (!frame_is_gone(search->event, search->stack))
        return 1;
    search->event->scan--;
    return 0;
}

GLOBAL int frame_enter(struct probe_thread *thread, const struct probe_action *action)
{
    NOT_NULL(thread && action);

    struct probe_event *event = &thread->event;
    struct shadow_stack *stack = running_stack(thread, action, true);
    struct search search = {event, stack};

    if (!stack) {
        count_probe(without_room, 1);
        return 0;
    }

    struct shadow_entry *top = shadow_top(stack);

    if (top && top->is_looping && top->section == action->section) {
        top->is_looping = false;
        return 0;
    }
    event->mark = action->pairing == PAIR_BY_CALL ? call_mark(event->anchor)
                                                  : result_value(thread, action, RESULT_VALUE);
    event->low = comparable_stack_pointer(event->anchor);
    event->scan = stack->depth;
    if (top)
        bpf_loop(MAX_SHADOW_DEPTH, skip_gone, &search, 0);
    if (event->scan < stack->depth) {
        shadow_drop(stack, event->scan, event->now, DROP_ABANDONED);
        top = shadow_top(stack);
    }

    struct shadow_entry entry = {
        .function =
            action->name_key
                ?: name_read(thread, action, (u32)result_value(thread, action, RESULT_LINE)),
        .anchor = event->anchor - event->base,
        .mark = event->mark,
        .start_ns = event->now,
        .section = action->section,
        .pairing = action->pairing,
        .flags = action->flags,
    };

    if (settings.features.count_calls)
        entry.path =
            calls_begin(thread, top ? top->path : 0, entry.function,
                        in_active_bank(action->flags & ACTION_IS_NATIVE ? event->native_stack : 0));
    shadow_push(stack, &entry);
    return 0;
}

/* At a return: looks at the entry at `event->scan - 1`. Returns nonzero to end the search. */
GLOBAL int frame_consider(struct probe_event *event, struct shadow_stack *stack)
{
    if (!event || !stack || !event->scan)
        return 1;

    u32 index = --event->scan;
    const struct shadow_entry *entry = shadow_entry_at(stack, index);

    if (!entry)
        return 1;

    u64 anchor = entry->anchor + event->base;
    bool is_ours = entry->section == event->section;
    bool is_anchored = shadow_is_anchored(stack, entry, index);

    if (event->pairing == PAIR_BY_CALL) {
        if (is_ours && anchor == event->anchor)
            event->match = index;
        return event->match != NO_MATCH || (is_anchored && anchor > event->anchor);
    }
    if (!is_ours)
        return stack->depth - index > MAX_BLIND_SEARCH;
    if (event->pairing != PAIR_BY_STACK) {
        if (entry->mark == event->mark)
            event->match = index;
        return event->match != NO_MATCH ||
               (event->pairing == PAIR_BY_DEPTH ? (s64)entry->mark < (s64)event->mark
                                                : stack->depth - index > MAX_BLIND_SEARCH);
    }

    u64 section_bit = 1ULL << (event->section % MAX_PROBE_SECTIONS);

    if (is_anchored && anchor <= event->anchor)
        stack->level_sections |= section_bit;
    if (is_anchored && anchor < event->anchor) {
        /* Of those that the stack has shrunk past, the outermost is the one that returns. */
        if (event->match == NO_MATCH || anchor > event->low)
            event->match = index;
        event->low = anchor;
        return 0;
    }
    /* Some interpreters always return from deeper down than they enter. */
    if ((is_anchored && anchor == event->anchor) ||
        (event->match == NO_MATCH && (!is_anchored || !(stack->level_sections & section_bit))))
        event->match = index;
    return 1;
}

static long find_match(u32 turn, struct search *search)
{
    return frame_consider(search->event, search->stack) != 0;
}

/* A function that was jumped to has its caller's caller for a return address. It is taken to have
 * been, unless the instruction before that address calls it or a stub. */
GLOBAL int frame_point_was_jumped_to(u64 pc, u64 return_address)
{
    u64 code = read_target_word(return_address - 8);
    u64 target = code_call_target(code, return_address);

    return !code_calls_through_slot(code) && pc - target > MAX_SKIPPED_CODE &&
           !code_is_stub(read_target_word(target));
}

GLOBAL int frame_return(struct probe_thread *thread, const struct probe_action *action)
{
    NOT_NULL(thread && action);

    struct probe_event *event = &thread->event;
    struct shadow_stack *stack = running_stack(thread, action, false);
    const struct shadow_entry *top = stack ? shadow_top(stack) : NULL;
    struct search search = {event, stack};

    if (!top) {
        count_probe(unmatched_returns, 1);
        return 0;
    }
    if (stack->untracked &&
        (action->pairing != PAIR_BY_CALL || event->anchor < top->anchor + event->base)) {
        stack->untracked--;
        return 0;
    }
    /* The last call of a function often becomes a jump, made after its frame is gone. */
    if (action->pairing == PAIR_BY_STACK && (action->flags & ACTION_AT_START) &&
        top->anchor + event->base < event->anchor &&
        frame_point_was_jumped_to(event->pc, HAS_LINK_REGISTER ? event->registers[REGISTER_LINK] &
                                                                     settings.code_address_mask
                                                               : call_mark(event->anchor)))
        event->anchor = RETURN_SLOT(event->anchor);
    event->mark = result_value(thread, action, RESULT_VALUE);
    event->match = NO_MATCH;
    event->scan = stack->depth;
    bpf_loop(MAX_SHADOW_DEPTH, find_match, &search, 0);
    if (event->match == NO_MATCH) {
        count_probe(unmatched_returns, 1);
        return 0;
    }
    /* One tick can fall between a function's last instruction and its hook. More cannot. */
    if (action->pairing == PAIR_BY_STACK && event->match + 1 == stack->depth &&
        top->ticks_found_gone > 1) {
        __sync_fetch_and_or(&probe_control.flat_sections,
                            1ULL << (action->section % MAX_PROBE_SECTIONS));
        count_probe(ticks_without_frame, top->ticks_found_gone);
    }
    if (action->flags & ACTION_IS_TAIL_CALL)
        count_probe(tail_calls, 1);
    if (event->match + 1 < stack->depth)
        shadow_drop(stack, event->match + 1, event->now, DROP_ABANDONED);
    shadow_pop(stack, event->now);
    return 0;
}

GLOBAL int frame_loop_back(struct probe_thread *thread, const struct probe_action *action)
{
    struct shadow_stack *stack = thread && action ? running_stack(thread, action, false) : NULL;
    struct shadow_entry *top = stack ? shadow_top(stack) : NULL;

    if (top && top->section == action->section &&
        top->anchor + thread->event.base == thread->event.anchor)
        top->is_looping = true;
    return 0;
}

GLOBAL int frames_unwind_to_depth(struct probe_thread *thread, const struct probe_action *action)
{
    struct shadow_stack *stack = thread && action ? running_stack(thread, action, false) : NULL;

    if (!stack)
        return 0;

    struct search search = {&thread->event, stack};

    thread->event.mark = result_value(thread, action, RESULT_VALUE);
    thread->event.low = comparable_stack_pointer(thread->event.anchor);
    thread->event.scan = stack->depth;
    bpf_loop(MAX_SHADOW_DEPTH, skip_gone, &search, 0);
    shadow_drop(stack, thread->event.scan, thread->event.now, DROP_UNWOUND);
    return 0;
}

static long skip_unwound(u32 turn, struct search *search)
{
    struct probe_event *event = search->event;
    const struct shadow_entry *entry =
        event->scan ? shadow_entry_at(search->stack, event->scan - 1) : NULL;

    /* A call's anchor is its caller's stack pointer, and a point's is its own function's. */
    if (!entry || entry->pairing > PAIR_BY_STACK || entry->anchor < event->low ||
        entry->anchor - (entry->pairing == PAIR_BY_CALL) >= event->anchor)
        return 1;
    event->scan--;
    return 0;
}

GLOBAL int frames_unwind(struct probe_thread *thread)
{
    u64 id = thread ? thread->stack : 0;
    struct shadow_stack *stack = find_shadow_stack(id);

    if (!thread || !stack)
        return 0;

    struct search search = {&thread->event, stack};

    thread->event.scan = stack->depth;
    bpf_loop(MAX_SHADOW_DEPTH, skip_unwound, &search, 0);
    shadow_drop(stack, thread->event.scan, thread->event.now, DROP_UNWOUND);
    return 0;
}
