/* Makes a profile of an event's sums: names the frames, and spells out the labels. */
#pragma once

#include "event/event.h"

struct profile *event_profile(const struct event *event);

/* A profile that can be brought up to date cheaply, because its frames stay named. */
struct live_profile {
    const struct event *event;
    struct profile *profile;
    struct naming *naming;
};

void live_profile_init(struct live_profile *live, const struct event *event);
void live_profile_free(struct live_profile *live);
void live_profile_update(struct live_profile *live);

/* A trace's stack, as profile_describe_stack() gives it. */
char *live_profile_describe(struct live_profile *live, u32 trace);
