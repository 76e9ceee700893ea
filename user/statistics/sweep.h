/* The statistics' part in a sweep. See run/reclaim.c. */
#pragma once

#include "statistics/statistician.h"

/* Those that a warning about a context's heap would show. They may be TABLE_NONE. */
void statistics_each_last_stack(const struct statistician *statistician,
                                void (*visit)(void *context, u32 stack), void *context);

/* Whether its last report is still to come. */
bool statistics_hold(const struct statistician *statistician, const struct process *process);

/* Drops the processes that are gone, and the threads that have been forgotten. */
void statistics_forget_gone(struct statistician *statistician);
