/* Holds each event to --max-overhead while recording. */
#pragma once

#include "run/recording.h"

/* For each turn of the event loop. Returns how soon to call it again. */
u64 cost_guard_poll(struct recording *recording);

/* What a thread's ticks may cost it on average. */
u64 cost_guard_tick_allowance(const struct options *options);

/* By enum cost_source. */
extern const char *const cost_source_names[COST_SOURCE_COUNT];
