/* What the two halves of the event spawns share. */
#pragma once

#include "record.h"

/* Keyed by the key of a stack. */
struct spawn_count {
    struct thread_key thread;
    u64 count;
};
