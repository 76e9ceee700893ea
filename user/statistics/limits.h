/* --heap-warn, --heap-limit and --on-limit. */
#pragma once

#include "event/profiles.h"
#include "statistics/options.h"
#include "statistics/tracker.h"

struct limits {
    const struct statistics_options *options;
    struct live_profile *live;
    const struct kernel *kernel;
    u64 times_exceeded;
    bool wants_snapshot;
};

/* A heap_observer. */
void limits_check(void *limits, const struct tracked_process *tracked, struct context *context,
                  u64 bytes);
