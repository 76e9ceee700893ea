/* What the user is told when a recording ends. */
#pragma once

#include "collect/collector.h"

/* Adds to the profile a comment on each way in which it falls short. */
void summary_note_faults(struct profile *profile, const struct totals *totals, u32 frequency);

void summary_print(const struct profile *profile, const struct totals *totals);
void summary_print_cost(const struct totals *totals, u64 period_ns);
