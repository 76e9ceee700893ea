/* Takes the stacks of sleeping threads for wall, without waking or stopping them. */
#pragma once

#include "model/processes.h"

/* Also makes BPF follow the threads that it has not seen yet. `handle` gets the records that BPF
 * would send for them, and meanwhile those of the ring buffer. */
void sleepers_walk(struct processes *processes, kernel_record_fn *handle, void *context);
