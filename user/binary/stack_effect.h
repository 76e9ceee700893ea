/* What one instruction does to the flow of control and to the stack. */
#pragma once

#include "arch.h"
#include "binary/elf_file.h"

#define NO_REGISTER (-1)

/* From FLOW_JUMP on, the next instruction is not reached. */
enum flow {
    FLOW_NEXT,
    FLOW_CALL,
    FLOW_SYSTEM_CALL,
    FLOW_BRANCH, /* to `target`, or to the next */
    FLOW_JUMP,
    FLOW_COMPUTED_JUMP,
    FLOW_RETURN,
    FLOW_TRAP,
};

/* Its parts take effect in this order. */
struct stack_effect {
    enum flow flow;
    u32 target; /* an offset in the file; 0 for a computed call */
    u8 length;
    bool is_padding;
    bool clears_frame_pointer;
    register_mask written; /* those that get a value which is not told below */

    s8 to, from; /* to = from + addend */
    s32 addend;

    s8 stored, loaded, base; /* a whole register, and the word at base + displacement */
    s32 displacement;

    s32 popped; /* is added to the stack pointer */
};

/* False if there is no instruction at the offset. */
bool stack_effect_at(const struct elf_file *file, u32 offset, struct stack_effect *effect);

/* How many bytes come before the first that may begin to take a frame down. They are not decoded,
 * so those may as well be part of another instruction. */
size_t code_until_frame_release(const u8 *code, size_t size);

/* Whether a call ends at the offset. `callee` is where a direct one goes, or else 0. */
bool code_has_call_before(const struct elf_file *file, u32 offset, u32 *callee);
