/* What HotSpot keeps about a piece of compiled code, for its collector and for deoptimising it. */
#pragma once

#include "runtime/jvm/jvm.h"

struct compiled {
    struct java java;
    u64 blob, code;
    u64 scopes, metadata, constants, data_end;
    bool is_guests_own;      /* it is of the method as which Truffle compiles each guest */
    struct buffer positions; /* of struct hotspot_position, in order */
};

/* The first position that has a scope and ends after the offset. Its scope is 0 if there is none.
 */
struct hotspot_position compiled_position_after(const struct compiled *compiled, s32 offset);

/* For Truffle's code: the position that best describes an instruction which has none of its own.
 * It has no scope if the code returns first. */
struct hotspot_position truffle_likely_position(const struct compiled *compiled, s32 offset);

/* For a scope of a guest call. The second returns false unless the first is true. */
bool truffle_has_constant_target(const struct compiled *compiled, u32 variables);
bool truffle_read_compiled_call(const struct compiled *compiled, struct hotspot_position position,
                                u32 variables, struct script_function *function);
