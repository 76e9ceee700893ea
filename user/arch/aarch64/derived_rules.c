/* Reads code that has no rules in its order. Compilers keep a frame pointer here, so all that has
 * to be found is where a function runs without its frame: there the return address is still in the
 * link register, and the frame pointer would leave the caller out. */
#include "binary/derived_rules.h"

#include "arch/aarch64/decoder.h"
#include "base/table.h"

#define MARGIN (8U << 10) /* a function may begin before the piece */
#define UNKNOWN_DEPTH (-1)
#define NOP 0xd503201f

struct frame_state {
    s32 depth;       /* of the stack pointer, below the caller's */
    s32 saved_depth; /* of the frame's record; 0 while it has none */
    s32 link_depth;  /* of the link register, where that is saved without a record */
    bool has_frame;  /* the frame pointer points to that record */
};

static struct unwind_rule rule_for(const struct frame_state *state)
{
    struct unwind_rule rule = {.kind = RULE_REGISTER,
                               .flags = RULE_IS_GUESS | RULE_LOSES_REGISTERS};
    s32 record = state->saved_depth, link = record ? record - 8 : state->link_depth;

    if (record > INT16_MAX || link > INT16_MAX || (state->depth < 0 && !state->has_frame))
        return (struct unwind_rule){0};
    rule.cfa_register = state->has_frame ? REGISTER_FP : REGISTER_SP;
    rule.cfa_offset = state->has_frame ? record : state->depth;
    rule.return_offset = (s16)(link ? -link : REGISTER_LINK);
    rule.fp_offset = (s16)-record;
    rule.flags |= (link ? 0 : RULE_RETURN_IN_REGISTER) | (record ? RULE_FP_SAVED : 0);
    return rule;
}

static void apply(struct frame_state *state, u32 word)
{
    s64 moved = instruction_moves_stack(word), offset = 0;
    bool is_on_stack = base_register(word) == REGISTER_SP && (word & 0x0a000000) == 0x08000000;
    bool is_single = (word & 0xfe000000) == 0xf8000000;
    bool moves_link = is_on_stack && (is_single ? first_register(word) == REGISTER_LINK
                                                : (word & 0xfe000000) == 0xa8000000 &&
                                                      (first_register(word) == REGISTER_LINK ||
                                                       (word >> 10 & 31) == REGISTER_LINK));

    if (moved && state->depth >= 0)
        state->depth = MAX(state->depth - (s32)moved, UNKNOWN_DEPTH);
    else if (written_registers(word) >> REGISTER_SP & 1)
        state->depth = adds_number(word) && base_register(word) == REGISTER_FP && state->has_frame
                           ? state->saved_depth - (s32)number_added(word)
                           : UNKNOWN_DEPTH;
    access_at_offset(word, &offset);
    if (moves_link && (word >> 22 & 1)) {
        state->saved_depth = state->link_depth = state->has_frame = 0;
    } else if (moves_link && state->depth > offset && !state->saved_depth && !state->link_depth) {
        if (instruction_stores_record(word))
            state->saved_depth = state->depth - (s32)offset;
        else
            state->link_depth =
                state->depth - (s32)offset - (first_register(word) == REGISTER_LINK ? 0 : 8);
    }
    if (adds_number(word) && first_register(word) == REGISTER_FP &&
        base_register(word) == REGISTER_SP)
        state->has_frame = state->saved_depth;
}

struct entries {
    const struct elf_file *file;
    struct table *states;
    struct code_range range;
};

static bool add_entry(const struct elf_symbol *symbol, void *context)
{
    struct entries *entries = context;
    u64 offset;

    if (symbol->type == STT_FUNC && !strstr(symbol->name, ".cold") &&
        elf_file_offset_of(entries->file, symbol->address, &offset) &&
        offset - entries->range.offset < entries->range.size)
        table_put(entries->states, &(u32){offset}, sizeof(u32), NULL);
    return true;
}

/* The first code of a thread clears the frame pointer: mov x29, #0, or mov x29, xzr. */
static bool begins_thread(u32 word)
{
    return word == 0xd280001d || word == 0xaa1f03fd;
}

/* The walk knows these where there is no rule. They are returned to, so that goes for the
 * instruction before them too. */
static bool is_known_by_bytes(const struct elf_file *file, u32 offset)
{
    u64 code = 0;

    memcpy(&code, file->image + offset, MIN(sizeof(code), file->size - offset));
    return code_is_sigreturn(code) || code_ends_fiber(code);
}

void derive_rules(struct unwind_table *derived, const struct elf_file *file,
                  const struct unwind_table *own, struct unwind_rules *rules, u32 piece)
{
    static const struct unwind_rule none, root = {.kind = RULE_ROOT};
    u32 start = piece * DERIVED_PIECE_SIZE, first = start - MIN(start, MARGIN);
    SCOPED_TABLE struct table states =
        TABLE_OF(struct frame_state); /* where jumps lead, by offset */
    struct entries entries = {file, &states, {first, start + DERIVED_PIECE_SIZE - first}};
    struct frame_state state = {0}, at_switch = {0};
    u32 furthest_jump = 0;
    bool follows_end = false, is_root = false;
    struct decoded decoded;

    elf_file_each_symbol(file, add_entry, &entries);
    *derived = (struct unwind_table){0};
    unwind_table_add_row(derived, rules, 0, &none);
    for (u32 at = first; at - first < entries.range.size && decode_at(file, at, &decoded);
         at += INSTRUCTION_SIZE) {
        const struct frame_state *known = table_get(&states, &at, sizeof(at));

        /* Code that no jump leads to is a case of a switch, or a function with no symbol. */
        if (known)
            state = *known;
        else if (follows_end)
            state = at < furthest_jump ? at_switch : (struct frame_state){0};
        if (unwind_table_rule(own, rules, at)->kind != RULE_UNDERIVED)
            state = (struct frame_state){0};
        is_root = (is_root && !known && !follows_end) ||
                  (begins_thread(decoded.word) && !state.saved_depth);

        struct unwind_rule rule = is_root ? root : rule_for(&state);

        if (is_known_by_bytes(file, at) || is_known_by_bytes(file, at + INSTRUCTION_SIZE))
            rule = none;
        if (at >= start)
            unwind_table_add_row(derived, rules, at, &rule);
        apply(&state, decoded.word);
        follows_end = decoded.branch >= BRANCH_ALWAYS || (follows_end && decoded.word == NOP);
        at_switch = state.saved_depth || decoded.branch == BRANCH_IF ? state : at_switch;

        bool is_local = decoded.branch == BRANCH_IF ||
                        (decoded.branch == BRANCH_ALWAYS && (state.depth || state.saved_depth));
        bool is_new = false;

        if (is_local && decoded.is_direct && decoded.target > at && decoded.target - at < MARGIN) {
            struct frame_state *there = table_put(&states, &decoded.target, sizeof(u32), &is_new);

            *there = is_new ? state : *there;
            furthest_jump = MAX(furthest_jump, decoded.target);
        }
    }
}

/* No runtime's generated code is left by the rule of its evaluator here. */
struct unwind_rule rule_after_prologue(const struct elf_file *file __attribute__((unused)),
                                       struct code_range function __attribute__((unused)))
{
    return (struct unwind_rule){0};
}
