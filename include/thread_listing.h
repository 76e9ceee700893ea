/* A thread of the target as a dump lists it. */
#pragma once

#include "unwind.h"

enum listed_state {
    LISTED_RUNNING, /* its registers are then out of date */
    LISTED_RUNNABLE,
    LISTED_BLOCKED,
    LISTED_UNINTERRUPTIBLE,
    LISTED_STOPPED,
};

struct listed_thread {
    struct stopped_thread thread;
    u64 state;
    u64 switches; /* it has not run for as long as this stays the same */
};
