/* What is known of a function's frame at one instruction. A depth is a distance below the return
 * address. */
#pragma once

#include "binary/stack_effect.h"
#include "unwind.h"

#define UNKNOWN_DEPTH INT32_MIN

struct frame_state {
    s32 depths[REGISTER_COUNT];   /* of where each register points */
    s32 saved_at[REGISTER_COUNT]; /* of the caller's value of each; 0 if it is not saved */
    register_mask untouched;      /* those that still have that value */
    /* A function that realigns its stack may keep the old pointer on the new one. */
    s32 stash_offset; /* from the stack pointer */
    s32 stash_depth;
};

struct frame_state frame_state_at_entry(void);
void frame_state_apply(struct frame_state *state, const struct stack_effect *effect);

/* RULE_NONE if nothing leads to the return address. */
struct unwind_rule frame_state_rule(const struct frame_state *state);

/* Whether a rule that was made from another state finds the same caller in this one. */
bool frame_state_fits(const struct frame_state *state, const struct unwind_rule *rule);
