/* The summary's part for heap, rss and vmem. */
#pragma once

#include "run/results.h"

void memory_summary_print(const struct results *results);

/* The lines at the end that say how much was seen, with their notes. */
void memory_summary_print_counts(const struct results *results);
