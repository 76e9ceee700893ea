/* The part of the statistics that every process has: its threads, its CPU time and its memory. */
#pragma once

#include "statistics/tracker.h"

/* Takes every thread's totals from the kernel. */
void process_stats_count_threads(struct stats_tracker *tracker);

/* `tid` is one of its live threads, or 0 if it has ended. */
void process_stats_read(struct stats_tracker *tracker, struct tracked_process *tracked, pid_t tid);

/* The tid of the thread that a runtime means, or 0. */
u32 process_stats_find_thread(const struct stats_tracker *tracker,
                              const struct tracked_process *tracked, const struct reading *reading);

void process_stats_free(struct tracked_process *tracked);
