/* A Go function's frame has the caller's frame pointer at its top. */
#include "binary/go_rules.h"

struct unwind_rule go_frame_rule(s32 frame_size, bool is_whole)
{
    bool has_saved = frame_size && is_whole;

    return (struct unwind_rule){.kind = RULE_REGISTER,
                                .flags = has_saved ? RULE_FP_SAVED : 0,
                                .cfa_register = REGISTER_SP,
                                .cfa_offset = (s32)CALLER_SP((u32)frame_size),
                                .return_offset = -(s16)CALLER_SP(0),
                                .fp_offset = (s16)(has_saved ? -16 : 0)};
}

struct unwind_rule go_frame_pointer_rule(s32 frame_size)
{
    struct unwind_rule rule = go_frame_rule(frame_size, true);

    rule.cfa_register = REGISTER_FP;
    rule.cfa_offset = 16;
    return rule;
}
