/* Walks the shadow stack that a probe file's points keep. It may have interrupted one of them, so
 * it removes nothing: a frame that is gone is passed over, and the next event removes it. */
#include "walk/script.h"
#include "walk/shadow.h"

struct walker {
    struct shadow_stack stack; /* a copy, whose depth counts down */
    u64 base;
    u64 stack_pointer;
    u64 entered_at;
    u64 has_live_frame;
};

DEFINE_WALKER_TYPES(struct walker, struct probe_config)

GLOBAL int probes_begin(struct capture *capture, const struct runtime_config *config)
{
    if (!walk_settings()->features.has_probes || !capture || !config ||
        !find_probe_control()->is_enabled)
        return WALK_COMPLETE;

    struct walker *walker = walker_of(capture);
    struct thread_key key = capture->sample.thread;
    struct probe_thread *thread = find_probe_thread(key);
    u64 id = thread ? thread->stack : 0;

    walker->base = walker->entered_at = walker->has_live_frame = 0;
    /* On a signal handler's own stack, the stack pointer says nothing about the frames it left. */
    walker->stack_pointer =
        capture->start.is_on_signal_stack ? 0 : capture->native.leaf_stack_pointer;
    if (thread) {
        const struct scope *context = scope_top(&thread->contexts);

        if (context) {
            walker->entered_at = context->anchor - (context->pairing == PAIR_BY_CALL);
            capture->sample.context = context->label;
            capture->sample.heap_bytes = context->heap_bytes;
            if (KEEPS_STATISTICS)
                place_in_probed_context(&capture->sample, thread);
        }
        if (thread->phases.depth)
            capture->sample.phase = shadow_phase(thread, walker->stack_pointer);
    }
    if (config_of(config)->is_go) {
        u64 goroutine = capture->native.registers.value[REGISTER_GOROUTINE];

        id = shadow_stack_id(key.image, OWNER_GOROUTINE, goroutine);
        walker->base = read_target_word(goroutine + GOROUTINE_STACK_TOP);
    }

    const struct shadow_stack *stack = find_shadow_stack(id);

    if (!stack)
        return WALK_COMPLETE;
    walker->stack = *stack;
    return stack->untracked ? WALK_TRUNCATED : WALK_CONTINUE;
}

GLOBAL int probes_next(struct capture *capture, const struct runtime_config *config)
{
    if (!walk_settings()->features.has_probes || !capture || !walker_of(capture)->stack.depth)
        return WALK_COMPLETE;

    struct walker *walker = walker_of(capture);
    u32 index = --walker->stack.depth;
    struct shadow_entry *entry = shadow_entry_at(&walker->stack, index);

    if (!entry)
        return WALK_BAD_FRAME;

    u64 anchor = entry->anchor + walker->base;
    bool is_call = entry->pairing == PAIR_BY_CALL;

    if (!walker->has_live_frame && shadow_is_anchored(&walker->stack, entry, index) &&
        (is_call ? call_has_ended(anchor, entry->mark, walker->stack_pointer)
                 : anchor < walker->stack_pointer)) {
        entry->ticks_found_gone += entry->ticks_found_gone < 255;
        return WALK_CONTINUE;
    }
    walker->has_live_frame = true;
    if (entry->flags & ACTION_IS_NATIVE)
        return WALK_CONTINUE;

    enum walk_status status = script_add_frame(capture, entry->function, 0);

    if (status == WALK_CONTINUE)
        script_mark_entry(capture,
                          is_call ? anchor - 1 : script_place(capture, anchor, walker->entered_at),
                          is_call ? FRAME_REPLACES_HOST : 0);
    return status;
}
