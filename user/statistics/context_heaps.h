/* What ticks, probes and readings alike do to a context's heap, up to its end. */
#pragma once

#include "statistics/tracker.h"

/* Both sizes are plus one, and 0 is unknown. */
void context_heaps_note(struct stats_tracker *tracker, struct tracked_process *tracked,
                        struct context *context, u64 used, u64 peak);
void context_heaps_derive_frees(const struct stats_tracker *tracker, struct context *context);
void context_heaps_add_history(struct context *context);
void context_heaps_close(struct stats_tracker *tracker, struct context *context);
