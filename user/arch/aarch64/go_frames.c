/* A Go function keeps its return address at the bottom of its frame, and its caller's frame pointer
 * just below that. One with no frame has the first in the link register. */
#include "binary/go_rules.h"

struct unwind_rule go_frame_rule(s32 frame_size, bool is_whole)
{
    struct unwind_rule rule = {
        .kind = RULE_REGISTER,
        .saves_at_base = frame_size != 0,
        .cfa_register = REGISTER_SP,
        .cfa_offset = frame_size,
    };

    if (!frame_size)
        rule.flags = RULE_RETURN_IN_REGISTER, rule.return_offset = REGISTER_LINK;
    else if (is_whole)
        rule.flags = RULE_FP_SAVED, rule.fp_offset = -8;
    return rule;
}

struct unwind_rule go_frame_pointer_rule(s32 frame_size)
{
    return (struct unwind_rule){.kind = RULE_REGISTER,
                                .saves_at_base = true,
                                .flags = RULE_FP_SAVED,
                                .cfa_register = REGISTER_FP,
                                .cfa_offset = frame_size + 8,
                                .return_offset = 8};
}
