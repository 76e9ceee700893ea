/* What ticks, probes and readings alike do to a context's heap, up to its end. */
#pragma once

#include "statistics/statistician.h"

/* Both sizes are plus one, and 0 is unknown. */
void context_heaps_note(struct statistician *statistician, struct watched *watched,
                        struct context *context, u64 used, u64 peak);
void context_heaps_derive_frees(const struct statistician *statistician, struct context *context);
void context_heaps_add_history(struct context *context);
void context_heaps_close(struct statistician *statistician, struct context *context);
