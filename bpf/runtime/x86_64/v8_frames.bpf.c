/* Finds the caller of V8's innermost code on x86-64, where that has no frame. The return address is
 * then on top of the stack, but for the moments when arguments are dropped under it. */
#include "runtime/v8_walker.h"

static __always_inline int returns_from(struct capture *capture, u64 slot)
{
    return v8_note_caller(capture, peek_block(capture, slot), CALLER_SP(slot));
}

/* Whether compiled code has yet to push its frame. That is in its first aligned piece. */
GLOBAL int v8_is_before_frame(struct capture *capture, const struct v8_config *config)
{
    NOT_NULL(capture && config);

    u64 pc = capture->native.registers.pc, start = pc & -(u64)V8_CODE_ALIGNMENT;
    u64 map = peek(capture, start - config->code_header);

    if (!v8_is_object(map) ||
        (u16)peek_field(capture, map, V8_MAP_TYPE) != config->code_header_type)
        return 0;
    for (int i = 0; i < V8_CODE_ALIGNMENT && pc + i < start + V8_CODE_ALIGNMENT; i++) {
        u64 code = read_target_word(pc + i);

        if (v8_code_pushes_frame(code) ||
            v8_code_calls_prologue(read_target_word(pc + i + 1 - V8_PROLOGUE_CALL_SIZE),
                                   pc + i + 1))
            return 1;
    }
    return pc == start;
}

GLOBAL int v8_find_frameless_return(struct capture *capture, const struct v8_config *config,
                                    int is_builtin)
{
    NOT_NULL(capture && config);

    const struct registers *registers = &capture->native.registers;
    u64 sp = registers->value[REGISTER_SP], code = peek_bytes(capture, registers->pc);
    int depth = v8_frameless_depth(code, peek_bytes(capture, registers->pc + 8));
    int holder = v8_return_address_register(code);

    if (depth >= 0)
        return returns_from(capture, sp + depth);
    if (is_builtin)
        return 0;
    if (holder >= 0)
        return v8_note_caller(capture, registers->value[(u32)holder % REGISTER_COUNT], sp);
    return v8_is_before_frame(capture, config) && returns_from(capture, sp);
}

GLOBAL int v8_find_plain_return(struct capture *capture, const struct v8_config *config)
{
    NOT_NULL(capture && config);

    u64 sp = capture->native.registers.value[REGISTER_SP], top = peek_block(capture, sp);

    if (!v8_returns_to_function(capture, config, top))
        return 0;
    /* Baseline code calls a builtin to build its frame, and has none until then. */
    if (v8_code_calls_prologue(peek_bytes(capture, top - V8_PROLOGUE_CALL_SIZE), top) &&
        v8_returns_to_function(capture, config, peek_block(capture, sp + 8)))
        sp += 8;
    return returns_from(capture, sp);
}
