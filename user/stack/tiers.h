/* How far the code that a tick found has been compiled. */
#pragma once

#include "stack/stacks.h"

/* After stacks_intern(). It is that of the innermost script frame. */
struct tier_reading tiers_read(const struct stacks *stacks, struct walks *walks,
                               const struct sample_record *record);

/* Whether the innermost script frame runs as generated code, and not in an evaluator. */
bool tiers_runs_compiled(const struct files *files, struct walk *native);
