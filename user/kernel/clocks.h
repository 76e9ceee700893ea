/* The CPU-clock events. They belong to CPUs, not to threads: a thread's own clock starts at zero,
 * so one that lives less than a period would never be sampled, and each context switch would pay to
 * stop and start its timer. A thread of the tracer's varies their periods, and follows CPUs that
 * come online. */
#pragma once

#include "types.h"

struct clocks;

/* They tick from now on, with no program. Returns a negative errno. The caller closes `opened`,
 * also after a failure. */
int clocks_open(struct clocks **opened, u32 frequency, int cpu_count);

/* Replaces their program, which must stay open. `timings` is its map of struct tick_timing. */
int clocks_run(struct clocks *clocks, int program, int timings);

void clocks_close(struct clocks *clocks);
