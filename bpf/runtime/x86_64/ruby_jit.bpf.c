/* YJIT's code keeps no frame pointer, but however deep its calls go it has one small native frame,
 * which the interpreter has called through a register. */
#include "runtime/ruby.h"
#include "walk/script.h"

#define MAX_JIT_FRAME_WORDS 32

GLOBAL int ruby_step(struct capture *capture, const struct runtime_config *given)
{
    NOT_NULL(capture && given);

    const struct ruby_config *config = (const struct ruby_config *)given->words;
    struct registers *registers = &capture->native.registers;

    for (u64 i = 0; i < MAX_JIT_FRAME_WORDS; i++) {
        u64 slot = registers->value[REGISTER_SP] + 8 * i, word = peek(capture, slot);

        if (word - config->code_start >= config->code_size ||
            !code_calls_register(peek_bytes(capture, word - 8)))
            continue;
        if (registers->value[REGISTER_FP] == slot - 8)
            registers->value[REGISTER_FP] = peek(capture, slot - 8);
        capture_last_native_frame(capture)->flags |= FRAME_DISPATCH;
        return step_to_caller(registers, word, CALLER_SP(slot));
    }
    return WALK_NOT_FOUND;
}
