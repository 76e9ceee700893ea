/* Where a function's result can be seen at least cost.
 *
 * On x86-64 the kernel single-steps `ret`, and emulates jumps, which is several times cheaper.
 * After its last jump a function mostly only restores registers, so its result is already in one of
 * them. */
#pragma once

#include "binary/instructions.h"

enum result_moment {
    RESULT_AFTER_WRITES, /* all that the function stores is in memory */
    RESULT_AFTER_CALLS,
    RESULT_AS_SOON_AS_KNOWN,
};

struct result_site {
    struct code_site site; /* with a condition, only if that holds */
    u8 result_register;
    int call_offset; /* from the stack pointer to where it was before the call */
};

struct result_sites {
    ARRAY(struct result_site) all;
};

/* Each call of the function passes one of them, also after a tail call, unless that leaves the
 * file or is indirect. Returns null, or why it cannot be done. */
const char *code_result_sites(const struct code_view *code, u32 function, enum result_moment moment,
                              struct result_sites *sites);
