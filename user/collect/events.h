/* The kinds of profile, and how each is made from the collector's stacks. */
#pragma once

#include "collect/collector.h"
#include "profile/profile.h"

enum event {
    EVENT_CPU,
    EVENT_CALLS,
    EVENT_HEAP,
    EVENT_RSS,
    EVENT_VMEM,
    EVENT_COUNT,
};

extern const char *const event_names[EVENT_COUNT];

/* `period_ns` is the ticks'. */
struct profile *event_profile(const struct collector *collector, enum event event, u64 period_ns);
