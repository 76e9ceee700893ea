/* Follows the code from a place whose frame is known or guessed, and notes the frame at each
 * instruction. Such a trial is taken back if it meets a contradiction, as a return with words left
 * on the stack. A guess must also meet proof: a return, an aligned call, or code that is known.
 *
 * A call may never return, so what follows each is a trial of its own. */
#include "binary/derived_rules.h"

#include "binary/frame_state.h"

/* A function may begin or end outside the piece. */
#define MARGIN DERIVED_PIECE_SIZE
#define MAX_STEPS (16 * DERIVED_PIECE_SIZE)

struct byte {
    u32 rule : 24;   /* of the instruction that it belongs to */
    u32 is_open : 1; /* it has no rule of the file's own */
    u32 is_covered : 1;
    u32 is_settled : 1; /* by a trial that has held */
    u32 starts_instruction : 1;
    u32 is_entry : 1;
};

struct path {
    u32 offset;
    bool follows_aligned_call;
    bool may_begin_thread;
    struct frame_state state;
};

struct deriver {
    const struct elf_file *file;
    struct code_range range;
    struct byte *bytes;
    struct table rules;
    struct table jumps; /* the state at each computed jump */
    ARRAY(struct code_range) symbols;
    ARRAY(struct path) paths, returns;
    ARRAY(struct code_range) noted; /* by this trial */
    bool has_proof;
    u32 steps;
};

static struct byte *byte_at(const struct deriver *deriver, u32 offset)
{
    u32 index = offset - deriver->range.offset;

    return index < deriver->range.size ? &deriver->bytes[index] : NULL;
}

static u64 code_at(const struct elf_file *file, u32 offset)
{
    u64 code = 0;

    memcpy(&code, file->image + offset, MIN(sizeof(code), file->size - offset));
    return code;
}

static bool note(struct deriver *deriver, struct code_range instruction, struct unwind_rule rule)
{
    struct byte *first = byte_at(deriver, instruction.offset);
    u32 id = table_intern(&deriver->rules, &rule, sizeof(rule), NULL);

    for (u32 i = 1; i < instruction.size; i++)
        if (!byte_at(deriver, instruction.offset + i) || first[i].is_covered || first[i].is_entry)
            return false;
    for (u32 i = 0; i < instruction.size; i++) {
        first[i].rule = id;
        first[i].is_covered = true;
        first[i].starts_instruction = !i;
    }
    array_push(&deriver->noted, instruction);
    return true;
}

/* The first code of a thread clears the frame pointer, and runs straight to a call. */
static bool note_root(struct deriver *deriver, u32 offset)
{
    struct stack_effect effect = {0};

    for (; effect.flow == FLOW_NEXT; offset += effect.length)
        if (!byte_at(deriver, offset) || byte_at(deriver, offset)->is_covered ||
            !stack_effect_at(deriver->file, offset, &effect) ||
            !note(deriver, (struct code_range){offset, effect.length},
                  (struct unwind_rule){.kind = RULE_ROOT}))
            return false;
    return deriver->has_proof = effect.flow == FLOW_CALL;
}

enum outcome {
    GOES_ON,
    ENDS,
    CONTRADICTS,
};

static enum outcome end_with_proof(struct deriver *deriver, bool is_proof)
{
    deriver->has_proof |= is_proof;
    return is_proof ? ENDS : CONTRADICTS;
}

static enum outcome arrive(struct deriver *deriver, const struct path *path, bool is_first)
{
    const struct byte *byte = byte_at(deriver, path->offset);

    if (!byte)
        return ENDS;
    if (!byte->is_open || (byte->is_entry && !is_first)) /* a tail call */
        return end_with_proof(deriver, !path->state.depths[REGISTER_SP]);
    if (!byte->is_covered)
        return GOES_ON;

    bool fits = byte->starts_instruction &&
                frame_state_fits(&path->state, table_key(&deriver->rules, byte->rule, NULL));

    /* A loop within this trial proves nothing. */
    deriver->has_proof |= fits && byte->is_settled;
    return fits ? ENDS : CONTRADICTS;
}

static enum outcome leave_by_call(struct deriver *deriver, struct path *path)
{
    s32 depth = path->state.depths[REGISTER_SP];
    bool is_aligned = depth != UNKNOWN_DEPTH && CALLER_SP(depth) % STACK_ALIGNMENT == 0;

    /* The last call did not return, and this is the next function. */
    if (path->follows_aligned_call && depth != UNKNOWN_DEPTH && !is_aligned)
        return CONTRADICTS;
    deriver->has_proof |= is_aligned;
    path->follows_aligned_call = is_aligned;
    /* Assembly calls its own helpers on any alignment, so the proof must come after that. */
    if (!deriver->has_proof)
        return GOES_ON;
    array_push(&deriver->returns, *path);
    return ENDS;
}

static enum outcome step(struct deriver *deriver, struct path *path)
{
    struct unwind_rule rule = frame_state_rule(&path->state);
    s32 depth = path->state.depths[REGISTER_SP];
    u32 offset = path->offset;
    struct stack_effect effect;

    if (deriver->steps++ > MAX_STEPS || !stack_effect_at(deriver->file, offset, &effect) ||
        !rule.kind || (depth < 0 && depth != UNKNOWN_DEPTH))
        return CONTRADICTS;

    u64 code = code_at(deriver->file, offset);

    if (effect.clears_frame_pointer && path->may_begin_thread && !depth &&
        !path->state.saved_at[REGISTER_FP])
        return note_root(deriver, offset) ? ENDS : CONTRADICTS;
    /* The walk knows these by their bytes, where there is no rule. */
    if (code_is_sigreturn(code) || code_ends_fiber(code) ||
        !note(deriver, (struct code_range){offset, effect.length},
              code_follows_clone(code) ? (struct unwind_rule){0} : rule))
        return CONTRADICTS;
    if (effect.flow == FLOW_RETURN)
        return end_with_proof(deriver, !depth);
    frame_state_apply(&path->state, &effect);
    path->offset = effect.flow == FLOW_JUMP ? effect.target : offset + effect.length;
    path->may_begin_thread |= effect.flow == FLOW_SYSTEM_CALL;
    if (effect.flow == FLOW_CALL)
        return leave_by_call(deriver, path);
    if (effect.flow == FLOW_BRANCH)
        array_push(&deriver->paths,
                   {effect.target, path->follows_aligned_call, .state = path->state});
    if (effect.flow == FLOW_COMPUTED_JUMP)
        *(struct frame_state *)table_put(&deriver->jumps, &offset, sizeof(offset), NULL) =
            path->state;
    return effect.flow == FLOW_COMPUTED_JUMP || effect.flow == FLOW_TRAP ? ENDS : GOES_ON;
}

static bool try_path(struct deriver *deriver, struct path first, bool needs_proof)
{
    size_t earlier_returns = deriver->returns.count;
    enum outcome outcome = ENDS;

    deriver->has_proof = !needs_proof;
    deriver->noted.count = deriver->paths.count = 0;
    array_push(&deriver->paths, first);
    while (outcome == ENDS && deriver->paths.count) {
        struct path path = deriver->paths.items[--deriver->paths.count];

        do {
            outcome = arrive(deriver, &path, path.offset == first.offset);
            outcome = outcome == GOES_ON ? step(deriver, &path) : outcome;
        } while (outcome == GOES_ON);
    }

    bool holds = outcome == ENDS && deriver->has_proof;

    array_for_each (instruction, &deriver->noted) {
        struct byte *bytes = byte_at(deriver, instruction->offset);

        for (u32 i = 0; i < instruction->size; i++)
            bytes[i].is_covered = bytes[i].is_settled = holds;
    }
    if (!holds)
        deriver->returns.count = earlier_returns;
    return holds;
}

static bool try_function(struct deriver *deriver, struct path first, bool needs_proof)
{
    bool holds = try_path(deriver, first, needs_proof);

    while (deriver->returns.count) {
        struct path path = deriver->returns.items[--deriver->returns.count];
        const struct byte *byte = byte_at(deriver, path.offset);

        path.may_begin_thread = false;
        if (byte && !byte->is_entry)
            try_path(deriver, path, false);
    }
    return holds;
}

static bool add_symbol(const struct elf_symbol *symbol, void *context)
{
    struct deriver *deriver = context;
    u64 offset;

    /* A cold part is entered by a jump, with its function's frame. */
    if (symbol->type == STT_FUNC && elf_file_offset_of(deriver->file, symbol->address, &offset) &&
        offset < UINT32_MAX && byte_at(deriver, offset) && byte_at(deriver, offset)->is_open &&
        !strstr(symbol->name, ".cold")) {
        byte_at(deriver, offset)->is_entry = true;
        array_push(&deriver->symbols, {offset, symbol->size});
    }
    return true;
}

static bool share_a_symbol(const struct deriver *deriver, u32 first, u32 last)
{
    array_for_each (symbol, &deriver->symbols)
        if (symbol->offset <= first && last - symbol->offset < symbol->size)
            return true;
    return false;
}

/* Code that nothing leads to is a case of the last switch, or a function with no symbol. */
static bool guess(struct deriver *deriver, u32 offset, const struct stack_effect *first,
                  u32 last_jump)
{
    const struct frame_state *at_jump = table_get(&deriver->jumps, &last_jump, sizeof(last_jump));
    struct path as_function = {offset, .state = frame_state_at_entry()};
    bool is_in_symbol = at_jump && share_a_symbol(deriver, last_jump, offset);
    bool saves_register = first->to == REGISTER_SP && first->stored != NO_REGISTER &&
                          (CALLEE_SAVED_REGISTERS >> first->stored & 1);
    /* With -fcf-protection every function may start so, and no case of a switch does. */
    bool is_landing_pad = (u32)code_at(deriver->file, offset) == ENDBR64;

    if ((saves_register || is_landing_pad) && !is_in_symbol &&
        try_function(deriver, as_function, true))
        return true;
    return (at_jump &&
            try_function(deriver, (struct path){offset, .state = *at_jump}, !is_in_symbol)) ||
           try_function(deriver, as_function, true);
}

static void guess_the_rest(struct deriver *deriver)
{
    bool is_after_end = false;
    u32 last_jump = 0;
    struct stack_effect effect;

    for (u32 offset = deriver->range.offset; byte_at(deriver, offset);) {
        const struct byte *byte = byte_at(deriver, offset);

        if (byte->is_covered || !byte->is_open) {
            if (byte->is_entry || !byte->is_open)
                last_jump = 0;
            if (byte->starts_instruction && table_get(&deriver->jumps, &offset, sizeof(offset)))
                last_jump = offset;
            is_after_end = true;
            offset++;
        } else if (!stack_effect_at(deriver->file, offset, &effect)) {
            offset++;
        } else if (effect.is_padding || !is_after_end ||
                   !guess(deriver, offset, &effect, last_jump) || !byte->is_covered) {
            is_after_end = effect.is_padding ? is_after_end
                                             : effect.flow >= FLOW_JUMP || effect.flow == FLOW_CALL;
            offset += effect.length;
        }
    }
}

static void mark_open(struct deriver *deriver, const struct unwind_table *own,
                      const struct unwind_rules *rules)
{
    array_for_each (segment, &deriver->file->segments) {
        u64 end = MIN(segment->p_offset + segment->p_filesz, deriver->file->size);

        if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_X))
            continue;
        for (u64 offset = MAX(segment->p_offset, deriver->range.offset);
             offset < end && byte_at(deriver, offset); offset++)
            byte_at(deriver, offset)->is_open =
                unwind_table_rule(own, rules, offset)->kind == RULE_UNDERIVED;
    }
}

void derive_rules(struct unwind_table *derived, const struct elf_file *file,
                  const struct unwind_table *own, struct unwind_rules *rules, u32 piece)
{
    static const struct unwind_rule none;
    u32 start = piece * DERIVED_PIECE_SIZE, first = start - MIN(start, MARGIN);
    u32 end = MIN((u64)start + DERIVED_PIECE_SIZE + MARGIN, MAX(file->size, (u64)start + 1));
    struct code_range range = {first, end - first};
    SCOPED struct byte *bytes = alloc_zeroed(range.size * sizeof(*bytes));
    struct deriver deriver = {file, range, bytes, .jumps = TABLE_OF(struct frame_state)};
    GElf_Ehdr header;

    mark_open(&deriver, own, rules);
    elf_file_each_symbol(file, add_symbol, &deriver);
    if (gelf_getehdr(file->elf, &header) && header.e_entry)
        add_symbol(&(struct elf_symbol){"", header.e_entry, .type = STT_FUNC}, &deriver);
    array_for_each (symbol, &deriver.symbols)
        try_function(&deriver,
                     (struct path){symbol->offset, .may_begin_thread = true,
                                   .state = frame_state_at_entry()},
                     false);
    guess_the_rest(&deriver);

    *derived = (struct unwind_table){0};
    unwind_table_add_row(derived, rules, 0, &none);
    for (u32 offset = start; offset - start < DERIVED_PIECE_SIZE && offset < end; offset++) {
        const struct byte *byte = byte_at(&deriver, offset);

        if (offset == start || byte->is_covered != byte[-1].is_covered ||
            byte->rule != byte[-1].rule)
            unwind_table_add_row(derived, rules, offset,
                                 byte->is_covered ? table_key(&deriver.rules, byte->rule, NULL)
                                                  : &none);
    }
    table_free(&deriver.rules);
    table_free(&deriver.jumps);
    array_free(&deriver.symbols);
    array_free(&deriver.paths);
    array_free(&deriver.returns);
    array_free(&deriver.noted);
}

struct unwind_rule rule_after_prologue(const struct elf_file *file, struct code_range function)
{
    struct frame_state state = frame_state_at_entry();
    struct stack_effect effect;

    for (u32 at = 0; at < function.size && stack_effect_at(file, function.offset + at, &effect) &&
                     (effect.flow == FLOW_NEXT || effect.flow == FLOW_BRANCH);
         at += effect.length)
        frame_state_apply(&state, &effect);
    /* The rule must count from the stack pointer, and find the caller's registers where they were
     * saved. */
    state.depths[REGISTER_FP] = UNKNOWN_DEPTH;
    state.untouched = 0;
    return state.depths[REGISTER_SP] > 0 ? frame_state_rule(&state) : (struct unwind_rule){0};
}
