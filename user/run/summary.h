/* What the user is told when a recording ends. */
#pragma once

#include "run/results.h"

void summary_print(const struct results *results);
void summary_print_samples(const struct totals *totals);
void summary_print_cost(const struct results *results);
