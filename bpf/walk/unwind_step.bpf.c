/* One step from a native frame to its caller. */
#include "walk/capture.h"

/* The dynamic linker's entry point has no CFI, and pushes a few words at most. */
#define ENTRY_POINT_SLACK 16
#define MAX_FRAME_SIZE (64 << 20)

#define GOROUTINE_WAS_ENTERED 1

/* Unlike a peek, it tells a zero from what cannot be read. */
static __always_inline bool unwind_read(struct capture *capture, u64 address, u64 *word)
{
    if (address % 8)
        return read_target(word, sizeof(*word), address);
    *word = peek_block(capture, address);
    return peek_was_readable(&capture->peeks, address);
}

/* For the rarer steps. Through the cache, their reads would be a third of the code to verify. */
static __always_inline bool read_once(u64 address, u64 *word)
{
    return read_target(word, sizeof(*word), address);
}

static __always_inline enum walk_status step_over_signal(struct registers *registers,
                                                         struct frame *frame)
{
    u64 saved = registers->value[REGISTER_SP] + SIGNAL_UCONTEXT + UCONTEXT_REGISTERS;

    frame->flags |= FRAME_SIGNAL;
    for (u64 reg = 0; reg < REGISTER_COUNT; reg++)
        if (!read_once(saved + 8 * UCONTEXT_WORD(reg), &registers->value[reg]))
            return WALK_UNREADABLE;
    if (!read_once(saved + 8ULL * UCONTEXT_PC_WORD, &registers->pc))
        return WALK_UNREADABLE;
    registers->interrupted = true;
    registers->in_memory = registers->has_lost_others = registers->is_guessed = false;
    registers->by_frame_pointer = false;
    return WALK_CONTINUE;
}

static __always_inline enum walk_status step_by_frame_pointer(struct capture *capture,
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
    if (HAS_LINK_REGISTER && !depth)
        return step_to_caller(registers, registers->value[REGISTER_LINK], sp);
    if (depth >= 0) {
        if (!unwind_read(capture, sp + depth, &pc) || !pc)
            return WALK_NO_UNWIND_INFO;
        return step_to_caller(registers, pc, CALLER_SP(sp + depth));
    }
    /* Zero ends a chain of frame pointers. Anywhere else it is only a register's value. */
    if (!fp && registers->by_frame_pointer)
        return WALK_COMPLETE;
    if (fp < sp || fp - sp > MAX_FRAME_SIZE || fp % 8 || !unwind_read(capture, fp + 8, &pc) ||
        !pc || !unwind_read(capture, fp, &registers->value[REGISTER_FP]))
        return WALK_NO_UNWIND_INFO;
    registers->by_frame_pointer = true;
    return step_to_caller(registers, pc, fp + 16);
}

static __always_inline bool is_always_known(u64 reg)
{
    return reg == REGISTER_SP || reg == REGISTER_FP || reg == REGISTER_BASE;
}

/* Few rules need these registers, so they are read only then. */
GLOBAL int unwind_note_saved(struct registers *registers, const struct unwind_rule *rule, u64 cfa)
{
    for (u32 i = 0; registers && rule && i < OTHER_SAVED_REGISTERS; i++) {
        if (rule->saved_words[i]) {
            registers->value[FIRST_OTHER_SAVED_REGISTER + i] = cfa - 8ULL * rule->saved_words[i];
            registers->in_memory |= 1U << (FIRST_OTHER_SAVED_REGISTER + i);
        }
    }
    return 0;
}

/* A fiber is entered by a return, which leaves its own start in the link register. A goroutine's
 * first function was not called either, but returns to a call. */
GLOBAL int unwind_was_never_called(u64 link)
{
    u64 address = link & walk_settings()->code_address_mask, before, after;

    return read_target(&before, sizeof(before), address - sizeof(before)) &&
           read_target(&after, sizeof(after), address) && !code_ends_in_call(before, address) &&
           !code_call_target(after << 32, address) && !code_is_sigreturn(after);
}

static __always_inline enum walk_status
step_by_rule(struct capture *capture, struct registers *registers, const struct unwind_rule *rule)
{
    u64 *value = registers->value;
    u64 base = rule->cfa_register % REGISTER_COUNT, cfa = value[base], pc;
    bool has_lost_others = registers->has_lost_others;
    /* Assembly may rely on a callee of its own to leave a scratch register alone. */
    bool is_guess =
        (rule->flags & RULE_IS_GUESS) || (!registers->interrupted && !is_always_known(base));

    if (has_lost_others && !is_always_known(base))
        return WALK_NO_UNWIND_INFO;
    if ((registers->in_memory >> base & 1) && !unwind_read(capture, cfa, &cfa))
        return WALK_UNREADABLE;

    u64 saves = rule->saves_at_base ? cfa : cfa + rule->cfa_offset;

    /* A frame's record need not be at its top, so a step by the frame pointer leaves the stack
     * pointer too low. The caller's own record tells where its frame is. */
    if (HAS_LINK_REGISTER && registers->by_frame_pointer && base == REGISTER_SP &&
        (rule->flags & RULE_FP_SAVED) &&
        value[REGISTER_FP] - rule->fp_offset - saves < MAX_FRAME_SIZE) {
        cfa += value[REGISTER_FP] - rule->fp_offset - saves;
        saves = value[REGISTER_FP] - rule->fp_offset;
    }
    cfa += rule->cfa_offset;
    if (rule->kind == RULE_PLT && registers->pc % PLT_ENTRY_SIZE >= (u64)rule->extra)
        cfa += 8;
    if (rule->kind == RULE_INDIRECT) {
        if (!unwind_read(capture, cfa, &cfa))
            return WALK_UNREADABLE;
        cfa += rule->extra;
    }
    saves = rule->saves_at_base ? saves : cfa;

    if (rule->flags & RULE_RETURN_IN_REGISTER) {
        if (!registers->interrupted)
            return WALK_NO_UNWIND_INFO;
        pc = value[(u16)rule->return_offset % REGISTER_COUNT];
        if (rule->flags & RULE_FP_IN_REGISTER)
            value[REGISTER_FP] = value[(u16)rule->fp_offset % REGISTER_COUNT];
    } else if (!unwind_read(capture, saves + rule->return_offset, &pc)) {
        return WALK_UNREADABLE;
    }
    if ((rule->flags & RULE_BASE_SAVED) &&
        !unwind_read(capture, cfa + rule->base_offset, &value[REGISTER_BASE]))
        return WALK_UNREADABLE;
    if (rule->flags & RULE_FP_SAVED) {
        u64 origin = rule->flags & RULE_FP_AT_FP ? value[REGISTER_FP] : saves;

        /* In the epilogue of a realigned frame the register is already the caller's. */
        bool restored = (rule->flags & RULE_FP_AT_FP) && rule->kind != RULE_INDIRECT &&
                        origin - value[REGISTER_SP] >= cfa - value[REGISTER_SP];
        if (!restored && !unwind_read(capture, origin + rule->fp_offset, &value[REGISTER_FP]))
            return WALK_UNREADABLE;
    }
    if (cfa == value[REGISTER_SP] && pc == registers->pc)
        return WALK_BAD_FRAME;
    if (is_guess && !pc)
        return WALK_NO_UNWIND_INFO;
    if (HAS_LINK_REGISTER && (rule->flags & RULE_FP_SAVED) && !value[REGISTER_FP] &&
        !(rule->flags & (RULE_CALLER_INTERRUPTED | RULE_IS_GUESS)) && unwind_was_never_called(pc))
        return WALK_COMPLETE;
    unwind_note_saved(registers, rule, cfa);
    /* Go's signal handler has pushed the link register to make it seem that this was called. */
    if (HAS_LINK_REGISTER && (rule->flags & RULE_CALLER_INTERRUPTED)) {
        if (!unwind_read(capture, cfa, &value[REGISTER_LINK]))
            return WALK_UNREADABLE;
        cfa += STACK_ALIGNMENT;
    }

    enum walk_status status = step_to_caller(registers, pc, cfa);

    registers->by_frame_pointer = false;
    registers->is_guessed = is_guess;
    registers->has_lost_others = has_lost_others || (rule->flags & RULE_LOSES_REGISTERS);
    registers->interrupted = !!(rule->flags & RULE_CALLER_INTERRUPTED);
    return status;
}

/* Go keeps the current goroutine in thread-local storage, or on arm64 in a register that it saves
 * before it calls C. */
static __always_inline bool find_current_goroutine(struct capture *capture,
                                                   const struct unwind_rule *rule,
                                                   const struct frame *frame, u64 *current)
{
    const struct registers *registers = &capture->native.registers;

    if (HAS_LINK_REGISTER) {
        *current = capture->start.registers.value[REGISTER_GOROUTINE];
        return registers->interrupted || rule->base_offset != GOROUTINE_IS_ON_STACK ||
               read_once(registers->value[REGISTER_SP], current);
    }

    u64 file_start = registers_code_address(registers) - frame->offset;
    u64 thread_local = rule->thread_local_slot ? peek(capture, file_start + rule->thread_local_slot)
                                               : (u64)rule->base_offset;

    return read_once(capture->sample.thread_pointer + thread_local, current);
}

/* A goroutine that needs more stack was saved at the start of a function that has no frame yet. */
static __always_inline enum walk_status return_to_prologue(struct capture *capture, u64 goroutine,
                                                           u64 pc, u64 sp)
{
    struct registers *registers = &capture->native.registers;
    enum walk_status status = step_to_caller(registers, pc, sp);

    if (HAS_LINK_REGISTER) {
        registers->value[REGISTER_LINK] =
            peek(capture, goroutine + GOROUTINE_SAVED_LINK)
                ?: peek(capture, goroutine + GOROUTINE_SAVED_LINK + 8);
        registers->interrupted = true;
    }
    return status;
}

/* Returns WALK_NOT_FOUND if it has moved the stack pointer, and the rule is still to be applied. */
static __always_inline enum walk_status return_to_goroutine(struct capture *capture,
                                                            const struct unwind_rule *rule,
                                                            const struct frame *frame)
{
    struct native_cursor *cursor = &capture->native;
    u64 sp = cursor->goroutine_stack_pointer, current, machine, goroutine, pc;

    if (sp == GOROUTINE_WAS_ENTERED)
        return WALK_BAD_FRAME;
    cursor->goroutine_stack_pointer = GOROUTINE_WAS_ENTERED;
    if (!sp) {
        if (!find_current_goroutine(capture, rule, frame, &current) ||
            !read_once(current + GOROUTINE_MACHINE, &machine) ||
            !read_once(machine + rule->extra, &goroutine))
            return WALK_UNREADABLE;
        if (!goroutine) /* the scheduler runs on behalf of no goroutine */
            return WALK_COMPLETE;
        if (!read_once(goroutine + GOROUTINE_SAVED_SP, &sp) ||
            !read_once(goroutine + GOROUTINE_SAVED_PC, &pc) || !sp || !pc)
            return WALK_BAD_FRAME;
        if (!rule->cfa_offset)
            return return_to_prologue(capture, goroutine, pc, sp);
    }
    cursor->registers.value[REGISTER_SP] = sp;
    return WALK_NOT_FOUND;
}

#if HAS_LINK_REGISTER
/* Before version 15, clang's rules say that a frame is still there after it has been taken down. */
GLOBAL int unwind_leave_epilogue(struct registers *registers, const struct unwind_rule *rule)
{
    u32 code[EPILOGUE_LENGTH];

    NOT_NULL(registers && rule);
    if (rule->kind != RULE_REGISTER || !registers->interrupted ||
        (rule->flags & (RULE_RETURN_IN_REGISTER | RULE_CALLER_INTERRUPTED)))
        return WALK_NOT_FOUND;
    read_target(code, sizeof(code), registers->pc);

    s64 depth = code_epilogue_depth(code);

    if (depth < 0)
        return WALK_NOT_FOUND;
    return step_to_caller(registers, registers->value[REGISTER_LINK],
                          registers->value[REGISTER_SP] + depth);
}
#else
#define unwind_leave_epilogue(registers, rule) WALK_NOT_FOUND
#endif

GLOBAL int unwind_step(struct capture *capture, const struct unwind_rule *rule, struct frame *frame)
{
    NOT_NULL(capture && rule && frame);

    struct registers *registers = &capture->native.registers;
    u64 code = 0;

    if (rule->kind == RULE_ROOT)
        return WALK_COMPLETE;
    if (rule->kind == RULE_UNKNOWN)
        return WALK_NO_UNWIND_INFO;
    if (rule->kind == RULE_GO_CALLBACK)
        capture->native.goroutine_stack_pointer = registers->value[REGISTER_SP] + rule->extra;
    if (rule->kind == RULE_GOROUTINE) {
        enum walk_status status = return_to_goroutine(capture, rule, frame);

        if (status != WALK_NOT_FOUND)
            return status;
    }
    if ((rule->kind == RULE_NONE || (rule->flags & RULE_IS_GUESS)) &&
        capture->start.first_stack_pointer - registers->value[REGISTER_SP] <= ENTRY_POINT_SLACK)
        return WALK_COMPLETE;
    if (rule->kind == RULE_NONE) {
        code = read_target_word(registers->pc);
        if (!registers->interrupted && code_ends_fiber(code)) {
            frame->flags |= FRAME_SIGNAL;
            return WALK_COMPLETE;
        }
    }
    if (rule->kind == RULE_SIGNAL || code_is_sigreturn(code))
        return step_over_signal(registers, frame);

    enum walk_status status = unwind_leave_epilogue(registers, rule);

    if (status != WALK_NOT_FOUND)
        return status;
    if (rule->kind != RULE_NONE)
        return step_by_rule(capture, registers, rule);
    status = step_by_frame_pointer(capture, registers, code);

    registers->is_guessed = true;
    return status;
}
