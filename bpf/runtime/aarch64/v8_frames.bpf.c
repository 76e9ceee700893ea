/* Finds the caller of V8's innermost code on arm64, where that has no frame. The link register then
 * has the return address. */
#include "runtime/v8_walker.h"

#define LONGEST_PROLOGUE 16 /* in instructions, before the frame is pushed */
#define LONGEST_EPILOGUE 10

static __always_inline u32 instruction_at(u64 address)
{
    u32 instruction;

    read_target(&instruction, sizeof(instruction), address);
    return instruction;
}

/* Whether the code has yet to push its frame. The only branches before that push are those that
 * leave deoptimised code. */
GLOBAL int v8_is_before_frame(u64 pc)
{
    for (u64 i = 0; i < LONGEST_PROLOGUE; i++) {
        u32 instruction = instruction_at(pc + 4 * i);

        if (instruction == INSTRUCTION_PUSH_RECORD || instruction == INSTRUCTION_RETURN ||
            code_ends_in_call((u64)instruction << 32, pc))
            return instruction == INSTRUCTION_PUSH_RECORD;
    }
    return 0;
}

GLOBAL int v8_is_after_frame(u64 pc)
{
    for (u64 i = 1; i <= LONGEST_EPILOGUE; i++) {
        u32 instruction = instruction_at(pc - 4 * i);

        if (instruction == INSTRUCTION_POP_RECORD || instruction_always_branches(instruction))
            return instruction == INSTRUCTION_POP_RECORD;
    }
    return 0;
}

GLOBAL int v8_find_frameless_return(struct capture *capture, const struct v8_config *config,
                                    int is_builtin)
{
    NOT_NULL(capture && config);

    const struct registers *registers = &capture->native.registers;
    u64 pc = registers->pc, sp = registers->value[REGISTER_SP],
        link = registers->value[REGISTER_LINK];

    /* A builtin's caller is found by its frame, as at any other instruction. */
    if (is_builtin)
        return 0;
    if (instruction_at(pc) == INSTRUCTION_SET_FRAME)
        return v8_note_caller(capture, link, sp + 16);
    return (v8_is_before_frame(pc) || v8_is_after_frame(pc)) && v8_note_caller(capture, link, sp);
}

/* The link register may still have the frame's own return address, until the interpreter has made a
 * call. It then tells of no further frame. */
GLOBAL int v8_find_plain_return(struct capture *capture, const struct v8_config *config)
{
    NOT_NULL(capture && config);

    const struct registers *registers = &capture->native.registers;
    u64 link = registers->value[REGISTER_LINK], fp = registers->value[REGISTER_FP];

    if (!registers->interrupted || !v8_returns_to_function(capture, config, link) ||
        (link == peek_block(capture, fp + 8) &&
         v8_code_calls_bytecode(peek_bytes(capture, link - 8))))
        return 0;
    if (link == peek_block(capture, fp + 8) &&
        registers->value[V8_REGISTER_BYTECODE] == peek_block(capture, fp - V8_SLOT_BYTECODE))
        return 0;
    return v8_note_caller(capture, link, registers->value[REGISTER_SP]);
}
