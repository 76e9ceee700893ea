/* Runs one function's call frame instructions, in one pass. libdw would replay them for each
 * address that it is asked about. */
#pragma once

#include "binary/eh_frame.h"
#include "unwind.h"

/* Called in order, with each rule and the offset in the function from which it holds. What the
 * unwinder cannot follow becomes RULE_NONE. */
typedef void cfi_row_fn(void *context, u32 offset, const struct unwind_rule *rule);

void cfi_run(const struct cfi_function *function, cfi_row_fn *emit, void *context);
