/* The part of the statistics that every process has: its threads, its CPU time and its memory. */
#pragma once

#include "statistics/statistician.h"

/* Takes every thread's totals from the kernel. */
void process_stats_count_threads(struct statistician *statistician);

/* `tid` is one of its live threads, or 0 if it has ended. */
void process_stats_read(struct statistician *statistician, struct watched *watched, pid_t tid);

/* The tid of the thread that a runtime means, or 0. */
u32 process_stats_find_thread(const struct statistician *statistician,
                              const struct watched *watched, const struct reading *reading);

void process_stats_free(struct watched *watched);
