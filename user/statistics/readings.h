/* Takes what a runtime reads of its contexts and threads into the statistics. */
#pragma once

#include "statistics/tracker.h"

void readings_ask_runtime(struct stats_tracker *tracker, struct tracked_process *tracked,
                          enum runtime_id runtime, pid_t tid);

/* Adds it if it is new, with a copy of its name. */
struct measure *readings_measure(struct stats_tracker *tracker, struct measures *measures,
                                 enum measure_kind kind, const char *name);
