/* The kinds of profile, and how each is made from the collector's stacks. */
#pragma once

#include "run/collector.h"
#include "profile/profile.h"

enum event {
    EVENT_CPU,
    EVENT_WALL,
    EVENT_CALLS,
    EVENT_HEAP,
    EVENT_RSS,
    EVENT_VMEM,
    EVENT_COUNT,
    EVENT_COUNTER = EVENT_COUNT, /* none that the user names: the stacks of a budget's counter */
};

extern const char *const event_names[EVENT_COUNT];

/* `period_ns` is the ticks'. */
struct profile *event_profile(const struct collector *collector, enum event event, u64 period_ns);

/* A CPU profile that can be brought up to date cheaply, because its frames stay named. */
struct live_profile {
    const struct collector *collector;
    enum event event;
    u64 period_ns;
    struct profile *profile;
    struct naming *naming;
};

void live_profile_init(struct live_profile *live, const struct collector *collector, u64 period_ns);
void live_profile_free(struct live_profile *live);
void live_profile_update(struct live_profile *live);

/* One of the collector's stacks, as profile_describe_stack() gives it. */
char *live_profile_describe(struct live_profile *live, u32 stack);
