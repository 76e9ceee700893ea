/* The counters that probes keep in the kernel, for each thread and each context. */
#pragma once

#include "contexts.h"

struct counter_slots {
    const char *names[COUNTER_SLOTS];
    u32 counted;     /* a bit for each whose probes were attached */
    u32 for_threads; /* and not for contexts */
};

void slots_init(struct counter_slots *slots);

/* NO_SLOT if it has none. */
u8 slots_find(const struct counter_slots *slots, const char *name);

/* Gives it one if there is one left. The name must last. */
u8 slots_claim(struct counter_slots *slots, const char *name);
