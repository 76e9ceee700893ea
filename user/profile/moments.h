/* When each stack was seen, in bounded space. Once that is full, the step doubles: what a thread
 * did within one step becomes one moment, whose stack is drawn by weight, so shares stay true on
 * average. Zeroed moments are empty. */
#pragma once

#include "base/array.h"
#include "types.h"

#define MAX_MOMENTS (1 << 17)
#define FIRST_MOMENT_STEP_NS 100000

struct moment {
    u64 start_ns;
    u64 ns;
    u64 key;  /* while it is recorded: of a stack that has no trace yet, or 0 */
    u32 what; /* while it is recorded, a trace. In a profile, a sample */
    u32 thread : 28;
    u32 state : 4;
};

struct moments {
    ARRAY(struct moment) all;
    u64 step_ns;  /* 0 while nothing has been merged */
    u64 left_out; /* of calls */
    /* Each is then a whole call of its innermost function, and they lie inside one another. Those
     * shorter than the step are left out. */
    bool are_calls;
};

void moments_add(struct moments *moments, struct moment moment);
void moments_sort(struct moments *moments);
void moments_clear(struct moments *moments);
