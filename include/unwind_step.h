/* One step from a native frame to its caller. BPF runs it on the live stack, and user space on
 * a copy; each defines struct unwind_memory and unwind_read() before including this file.
 *
 *     bool unwind_read(struct unwind_memory *memory, u64 address, u64 *word);
 */
#pragma once

#include "record.h"
#include "unwind.h"

/* The dynamic linker's entry point has no CFI, and pushes a few words at most. */
#define ENTRY_POINT_SLACK 16
#define MAX_FRAME_SIZE (64 << 20)

/* The address to look up and to name: a return address may lie past the end of its function. */
SHARED_INLINE u64 unwind_lookup_address(const struct registers *registers)
{
    return registers->pc - !registers->interrupted;
}

SHARED_INLINE enum walk_status step_over_signal(struct unwind_memory *memory,
                                                struct registers *registers, struct frame *frame)
{
    u64 saved = registers->value[REGISTER_SP] + UCONTEXT_REGISTERS;

    frame->flags |= FRAME_SIGNAL;
    for (u64 reg = 0; reg < REGISTER_COUNT; reg++)
        if (!unwind_read(memory, saved + 8 * UCONTEXT_WORD(reg), &registers->value[reg]))
            return WALK_UNREADABLE;
    if (!unwind_read(memory, saved + 8ULL * UCONTEXT_PC_WORD, &registers->pc))
        return WALK_UNREADABLE;
    registers->interrupted = true;
    return WALK_CONTINUE;
}

SHARED_INLINE enum walk_status step_by_frame_pointer(struct unwind_memory *memory,
                                                     struct registers *registers, u64 code)
{
    u64 sp = registers->value[REGISTER_SP];
    u64 fp = registers->value[REGISTER_FP];
    int depth = registers->interrupted ? code_frameless_depth(code) : -1;
    u64 pc;
    bool is_in_clone = registers->interrupted && code_follows_clone(code);

    if (is_in_clone && !registers->value[REGISTER_RESULT])
        return WALK_COMPLETE; /* the new thread */
    if (registers->is_at_entry || is_in_clone)
        depth = 0;
    if (depth >= 0) {
        if (!unwind_read(memory, sp + depth, &pc) || !pc)
            return WALK_NO_UNWIND_INFO;
        return step_to_caller(registers, pc, sp + depth + 8);
    }
    /* Zero ends a chain of frame pointers. Anywhere else it is only a register's value. */
    if (!fp && registers->by_frame_pointer)
        return WALK_COMPLETE;
    if (fp < sp || fp - sp > MAX_FRAME_SIZE || fp % 8 || !unwind_read(memory, fp + 8, &pc) || !pc ||
        !unwind_read(memory, fp, &registers->value[REGISTER_FP]))
        return WALK_NO_UNWIND_INFO;
    registers->by_frame_pointer = true;
    return step_to_caller(registers, pc, fp + 16);
}

SHARED_INLINE bool register_is_known(const struct registers *registers, u64 reg)
{
    return registers->interrupted || reg == REGISTER_SP || reg == REGISTER_FP ||
           reg == REGISTER_BASE;
}

SHARED_INLINE enum walk_status step_by_rule(struct unwind_memory *memory,
                                            struct registers *registers,
                                            const struct unwind_rule *rule)
{
    u64 *value = registers->value;
    u64 cfa = value[rule->cfa_register % REGISTER_COUNT] + rule->cfa_offset;
    u64 pc;

    if (!register_is_known(registers, rule->cfa_register))
        return WALK_NO_UNWIND_INFO;
    if (rule->kind == RULE_PLT && registers->pc % PLT_ENTRY_SIZE >= (u64)rule->extra)
        cfa += 8;
    if (rule->kind == RULE_INDIRECT) {
        if (!unwind_read(memory, cfa, &cfa))
            return WALK_UNREADABLE;
        cfa += rule->extra;
    }

    if (rule->flags & RULE_RETURN_IN_REGISTER) {
        if (!registers->interrupted)
            return WALK_NO_UNWIND_INFO;
        pc = value[(u16)rule->return_offset % REGISTER_COUNT];
    } else if (!unwind_read(memory, cfa + rule->return_offset, &pc)) {
        return WALK_UNREADABLE;
    }
    if ((rule->flags & RULE_BASE_SAVED) &&
        !unwind_read(memory, cfa + rule->base_offset, &value[REGISTER_BASE]))
        return WALK_UNREADABLE;
    if (rule->flags & RULE_FP_SAVED) {
        u64 origin = rule->flags & RULE_FP_AT_FP ? value[REGISTER_FP] : cfa;

        /* In the epilogue of a realigned frame the register is already the caller's. */
        bool restored = (rule->flags & RULE_FP_AT_FP) && rule->kind != RULE_INDIRECT &&
                        origin - value[REGISTER_SP] >= cfa - value[REGISTER_SP];
        if (!restored && !unwind_read(memory, origin + rule->fp_offset, &value[REGISTER_FP]))
            return WALK_UNREADABLE;
    }
    if (cfa == value[REGISTER_SP] && pc == registers->pc)
        return WALK_BAD_FRAME;
    registers->by_frame_pointer = false;
    return step_to_caller(registers, pc, cfa);
}

/* Leaves `frame`, whose rule is `rule`. The process began with `first_stack_pointer`. */
SHARED_INLINE enum walk_status unwind_step(struct unwind_memory *memory,
                                           struct registers *registers,
                                           const struct unwind_rule *rule, struct frame *frame,
                                           u64 first_stack_pointer)
{
    u64 code = 0;

    if (rule->kind == RULE_ROOT)
        return WALK_COMPLETE;
    if (rule->kind == RULE_NONE) {
        if (first_stack_pointer - registers->value[REGISTER_SP] <= ENTRY_POINT_SLACK)
            return WALK_COMPLETE;
        unwind_read(memory, registers->pc, &code);
        if (!registers->interrupted && code_ends_fiber(code))
            return WALK_COMPLETE;
    }
    if (rule->kind == RULE_SIGNAL || code_is_sigreturn(code))
        return step_over_signal(memory, registers, frame);
    if (rule->kind == RULE_NONE)
        return step_by_frame_pointer(memory, registers, code);
    return step_by_rule(memory, registers, rule);
}
