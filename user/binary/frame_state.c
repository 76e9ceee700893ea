#include "binary/frame_state.h"

#define MAX_DEPTH (1 << 30)
#define WORD ((s32)sizeof(u64))

struct frame_state frame_state_at_entry(void)
{
    struct frame_state state = {.untouched = CALLEE_SAVED_REGISTERS, .stash_depth = UNKNOWN_DEPTH};

    for (int reg = 0; reg < REGISTER_COUNT; reg++)
        state.depths[reg] = reg == REGISTER_SP ? 0 : UNKNOWN_DEPTH;
    return state;
}

static s32 depth_of(const struct frame_state *state, int reg, s64 addend)
{
    s64 depth = state->depths[reg] - addend;

    return state->depths[reg] == UNKNOWN_DEPTH || llabs(depth) > MAX_DEPTH ? UNKNOWN_DEPTH
                                                                           : (s32)depth;
}

static void set(struct frame_state *state, int reg, s32 depth)
{
    state->depths[reg] = depth;
    state->untouched &= ~(1U << reg);
    if (reg == REGISTER_SP)
        state->stash_depth = UNKNOWN_DEPTH;
}

static void add(struct frame_state *state, int to, int from, s32 addend)
{
    s64 stash_offset = (s64)state->stash_offset - addend;
    s32 stash_depth = state->stash_depth;

    set(state, to, depth_of(state, from, addend));
    if (to == REGISTER_SP && from == REGISTER_SP && stash_offset >= 0 && stash_offset < MAX_DEPTH) {
        state->stash_offset = (s32)stash_offset;
        state->stash_depth = stash_depth;
    }
}

static void store(struct frame_state *state, const struct stack_effect *effect)
{
    s32 depth = depth_of(state, effect->base, effect->displacement);

    if (depth > 0 && (state->untouched >> effect->stored & 1) && !state->saved_at[effect->stored])
        state->saved_at[effect->stored] = depth;
    if (effect->base == REGISTER_SP && depth == UNKNOWN_DEPTH &&
        state->stash_depth == UNKNOWN_DEPTH) {
        state->stash_offset = effect->displacement;
        state->stash_depth = state->depths[effect->stored];
    }
}

static void load(struct frame_state *state, const struct stack_effect *effect)
{
    s32 depth = depth_of(state, effect->base, effect->displacement);
    bool is_stash = effect->base == REGISTER_SP && effect->displacement == state->stash_offset;

    set(state, effect->loaded, is_stash ? state->stash_depth : UNKNOWN_DEPTH);
    if (depth > 0 && depth == state->saved_at[effect->loaded]) {
        state->saved_at[effect->loaded] = 0;
        state->untouched |= 1U << effect->loaded;
    }
}

/* A frame pointer holds even where the stack pointer depends on the path. */
static int choose_register(const struct frame_state *state)
{
    int chosen = NO_REGISTER;

    if (state->depths[REGISTER_FP] == WORD)
        return REGISTER_FP;
    if (state->depths[REGISTER_SP] != UNKNOWN_DEPTH)
        return REGISTER_SP;
    for (int reg = 0; reg < REGISTER_COUNT; reg++) {
        if (state->depths[reg] != UNKNOWN_DEPTH && (CALLEE_SAVED_REGISTERS >> reg & 1))
            return reg;
        if (state->depths[reg] != UNKNOWN_DEPTH && state->stash_depth == UNKNOWN_DEPTH)
            chosen = reg;
    }
    return chosen;
}

void frame_state_apply(struct frame_state *state, const struct stack_effect *effect)
{
    /* If only a scratch register leads back, the function trusts its callee to leave it alone. */
    int trusted = effect->flow == FLOW_CALL ? choose_register(state) : NO_REGISTER;
    u32 kept = trusted == NO_REGISTER ? 0 : 1U << trusted;

    for (u32 written = effect->written & ~kept; written; written &= written - 1)
        set(state, __builtin_ctz(written), UNKNOWN_DEPTH);
    if (effect->to != NO_REGISTER)
        add(state, effect->to, effect->from, effect->addend);
    if (effect->stored != NO_REGISTER)
        store(state, effect);
    if (effect->loaded != NO_REGISTER)
        load(state, effect);
    if (effect->popped && effect->loaded != REGISTER_SP)
        add(state, REGISTER_SP, REGISTER_SP, effect->popped);
}

struct unwind_rule frame_state_rule(const struct frame_state *state)
{
    struct unwind_rule rule = {.flags = RULE_IS_GUESS, .return_offset = -WORD};
    int base = choose_register(state);

    if (base != NO_REGISTER) {
        rule.kind = RULE_REGISTER;
        rule.cfa_register = base;
        rule.cfa_offset = state->depths[base] + WORD;
    } else if (state->stash_depth >= 0 && state->stash_depth < INT16_MAX - WORD) {
        rule.kind = RULE_INDIRECT;
        rule.cfa_register = REGISTER_SP;
        rule.cfa_offset = state->stash_offset;
        rule.extra = (s16)(state->stash_depth + WORD);
    } else {
        return (struct unwind_rule){0};
    }
    for (int reg = 0; reg < REGISTER_COUNT; reg++)
        if (state->saved_at[reg] && !(state->untouched >> reg & 1))
            rule_note_saved(&rule, reg, -(s64)state->saved_at[reg] - WORD);
    return rule;
}

bool frame_state_fits(const struct frame_state *state, const struct unwind_rule *rule)
{
    if (rule->kind == RULE_INDIRECT)
        return state->stash_offset == rule->cfa_offset && state->stash_depth == rule->extra - WORD;
    return rule->kind == RULE_REGISTER &&
           state->depths[rule->cfa_register] == rule->cfa_offset - WORD;
}
