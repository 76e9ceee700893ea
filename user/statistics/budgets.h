/* --budget. */
#pragma once

#include "statistics/options.h"
#include "statistics/tracker.h"

/* Prints the verdict on each. Returns false if one is exceeded, or cannot be shown to be met. */
bool budgets_check(const struct statistics_options *options, const struct stats_tracker *tracker,
                   struct events *events);
