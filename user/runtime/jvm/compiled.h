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

/* One method of those that are inlined at a position. */
struct compiled_scope {
    u32 caller; /* a scope, or 0 */
    u64 method;
    s32 bytecode;
    u32 variables; /* 0 if only the method and the line are known */
};

/* The first position that has a scope and ends after the offset. Its scope is 0 if there is none.
 */
struct hotspot_position compiled_position_after(const struct compiled *compiled, s32 offset);

bool compiled_read_scope(const struct compiled *compiled, u32 at, struct compiled_scope *scope);

/* For Truffle's code: the position that best describes an instruction which has none of its own.
 * It has no scope if the code returns first. */
struct hotspot_position truffle_likely_position(const struct compiled *compiled, s32 offset);

/* For a scope of a guest call. The second returns false unless the first is true. */
bool truffle_has_constant_target(const struct compiled *compiled, u32 variables);
bool truffle_read_compiled_call(const struct compiled *compiled, struct hotspot_position position,
                                u32 variables, struct script_function *function);
