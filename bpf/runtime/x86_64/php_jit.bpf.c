/* Steps over the code that PHP compiles. */
#include "runtime/php.h"
#include "walk/script.h"

#define MAX_PUSHED 320

GLOBAL int php_has_called_evaluator(struct capture *capture, const struct php_config *config,
                                    u64 slot)
{
    NOT_NULL(capture && config);

    u64 word = peek_block(capture, slot);

    if (word - config->code_start >= config->code_size)
        return 0;

    u64 before = peek_bytes(capture, word - 8), target = code_call_target(before, word);

    /* Its callers go through the variable zend_execute_ex. */
    return target ? target == config->evaluator
                  : code_calls_through_pointer(before) || code_calls_through_slot(before);
}

/* The evaluator jumps to compiled code, which then runs in its frame, and saves all registers as it
 * leaves. It lies in the cache that PHP's processes share, which tells it from a regular
 * expression's. */
GLOBAL int php_step(struct capture *capture, const struct runtime_config *given)
{
    NOT_NULL(capture && given);

    const struct php_config *config = (const struct php_config *)given->words;
    struct native_cursor *cursor = &capture->native;
    struct frame *frame = capture_last_native_frame(capture);
    u32 index = native_find_mapping(cursor, registers_code_address(&cursor->registers));

    if (!config->evaluator_rule.kind ||
        !(cursor->mappings[index % RECENT_MAPPINGS].info.flags & AREA_SHARED))
        return WALK_NOT_FOUND;

    /* The exit from a trace makes room for all registers. Old return addresses linger there. */
    u64 room = code_large_release(read_target_word(cursor->registers.pc));

    for (u64 pushed = 0; pushed <= MAX_PUSHED; pushed += 8) {
        u64 sp = cursor->registers.value[REGISTER_SP] + room + pushed;

        if (!php_has_called_evaluator(capture, config,
                                      RETURN_SLOT(sp + config->evaluator_rule.cfa_offset)))
            continue;
        cursor->registers.value[REGISTER_SP] = sp;
        cursor->runtimes |= frame->runtime = 1U << RUNTIME_php;
        frame->flags |= FRAME_EVALUATOR;
        return unwind_step(capture, &config->evaluator_rule, frame);
    }
    return WALK_NO_UNWIND_INFO;
}
