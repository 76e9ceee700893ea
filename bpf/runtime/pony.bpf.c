/* Finds the actor that a Pony scheduler runs, and what it is doing.
 *
 * Pony's own code cannot be unwound. But ponyint_actor_run() always lies at the same depth of a
 * scheduler's stack, and the return address just below its frame says which call it is in. */
#include "runtime/pony_walker.h"

#define MAX_RUNNER_WORDS 32
#define MAX_SEARCH (32 * 1024)
#define MAX_STACK_SIZE (1 << 30)
#define MESSAGE_FRAMES 8

struct walker {
    u64 actor;
    u64 type;   /* its label's key */
    u64 cursor; /* the search for ponyint_actor_run goes down from here */
    u64 end;
};

DEFINE_WALKER_TYPES(struct walker, struct pony_config)

GLOBAL u64 pony_type_of(const struct thread_key *thread, const struct pony_layout *layout,
                        u64 actor, u64 bias)
{
    if (!layout || !actor)
        return 0;

    u64 dispatch = read_target_word(read_target_word(actor) + layout->type_dispatch) - bias;

    return dispatch - layout->code_start < layout->code_size
               ? label_send(thread, RUNTIME_pony, dispatch)
               : 0;
}

static __always_inline u64 phase_label(struct capture *capture, u64 phase)
{
    return label_send(&capture->sample.thread, RUNTIME_pony, phase);
}

GLOBAL int pony_reads_scheduler_message(struct capture *capture, const struct pony_config *config)
{
    for (u64 i = 0; capture && config && i < MESSAGE_FRAMES && i < capture->sample.native_count;
         i++) {
        u32 offset = capture_native_frame(capture, i)->offset;

        if (offset - config->message_code[0][0] < config->message_code[0][1] ||
            offset - config->message_code[1][0] < config->message_code[1][1])
            return 1;
    }
    return 0;
}

GLOBAL int pony_returns_to_runner(const struct pony_config *config, u64 word)
{
    for (int i = 0; config && i < PONY_MAX_RUNNERS; i++)
        if (config->runners[i] && word - config->bias == config->runners[i])
            return 1;
    return 0;
}

/* 0 if the word is no return address of ponyint_actor_run or its helpers. */
GLOBAL int pony_phase_of_call(const struct pony_config *config, u64 word)
{
    for (int i = 0; config && i < PONY_MAX_CALLS && config->calls[i]; i++)
        if (word - config->bias == config->calls[i] / 8)
            return (int)(config->calls[i] % 8);
    return 0;
}

/* `slot` has the return address of ponyint_actor_run. */
GLOBAL int pony_find_phase(struct capture *capture, const struct pony_config *config, u64 slot)
{
    NOT_NULL(capture);

    u64 depth = (slot - capture->native.leaf_stack_pointer) / 8;
    int phase = PONY_MISC;

    for (u64 i = 1; i <= MAX_RUNNER_WORDS; i++) {
        opaque(depth);
        if (i > depth)
            break;

        int found = pony_phase_of_call(config, peek_block(capture, slot - 8 * i));

        /* Without this, clang copies a register that it never set, which the verifier refuses. */
        opaque(phase);
        if (found && found != PONY_HELPER) {
            phase = found;
            break;
        }
    }
    return phase;
}

GLOBAL int pony_finish(struct capture *capture, const struct pony_config *config, u64 slot)
{
    NOT_NULL(capture);

    struct walker *walker = walker_of(capture);
    u64 phase = slot ? pony_find_phase(capture, config, slot) : PONY_MISC;

    /* The message that it is handling stays at the tail of its queue. */
    if (phase == PONY_APP &&
        read_target_word(read_target_word(walker->actor + PONY_ACTOR_QUEUE_TAIL)) >> 32 >=
            PONY_FIRST_SYSTEM_MESSAGE)
        phase = PONY_SYSTEM;
    capture->script.hint = slot ?: capture->script.hint;
    capture->sample.phase = phase_label(capture, phase);
    script_add_frame(capture, phase_label(capture, phase | PONY_LABEL_IN_BRACKETS), 0);
    if (script_add_frame(capture, walker->type, 0) == WALK_CONTINUE)
        script_mark_entry(capture, slot ? slot - 8 : 0, 0);
    return WALK_COMPLETE;
}

GLOBAL int pony_begin(struct capture *capture, const struct runtime_config *given)
{
    NOT_NULL(capture && given);

    const struct pony_config *config = config_of(given);
    struct walker *walker = walker_of(capture);
    u64 scheduler = config->layout.code_size
                        ? this_scheduler(&config->layout, capture->sample.thread_pointer)
                        : 0;
    u64 stack_pointer = capture->native.leaf_stack_pointer, slot = capture->script.hint;

    if (!scheduler)
        return WALK_COMPLETE;
    walker->actor = read_target_word(scheduler + config->layout.scheduler_current);
    walker->type =
        pony_type_of(&capture->sample.thread, &config->layout, walker->actor, config->bias);
    if (!walker->type) {
        capture->sample.phase = phase_label(capture, pony_reads_scheduler_message(capture, config)
                                                         ? PONY_SCHEDULER_MESSAGE
                                                         : PONY_MISC);
        return WALK_COMPLETE;
    }
    capture->sample.context = walker->type;
    /* Nothing in an actor tells it from the last one at its address. The hooks on its life do. */
    if (KEEPS_STATISTICS)
        place_in_context(&capture->sample, walker->actor, RUNTIME_pony, true);
    if (slot)
        return pony_finish(capture, config,
                           slot >= stack_pointer &&
                                   pony_returns_to_runner(config, peek_block(capture, slot))
                               ? slot
                               : 0);

    u64 top = capture->sample.thread_pointer - stack_pointer < MAX_STACK_SIZE
                  ? capture->sample.thread_pointer
                  : capture->start.first_stack_pointer;

    walker->cursor = top & -8ULL;
    walker->end = top - stack_pointer < MAX_SEARCH ? stack_pointer : top - MAX_SEARCH;
    return WALK_CONTINUE;
}

GLOBAL int pony_next(struct capture *capture, const struct runtime_config *config)
{
    NOT_NULL(capture && config);

    struct walker *walker = walker_of(capture);
    u64 slot = walker->cursor -= 8;

    if (slot < walker->end)
        return pony_finish(capture, config_of(config), 0);
    return pony_returns_to_runner(config_of(config), peek_block(capture, slot))
               ? pony_finish(capture, config_of(config), slot)
               : WALK_CONTINUE;
}
