/* --heap-warn, --heap-limit and --on-limit. */
#pragma once

#include "cli/options.h"

struct limits {
    const struct statistics_options *options;
    struct live_profile *live;
    const struct kernel *kernel;
    u64 times_exceeded;
    bool wants_snapshot;
};

/* A heap_observer. */
void limits_check(void *limits, const struct watched *watched, struct context *context, u64 bytes);
