/* --budget. */
#pragma once

#include "run/results.h"

/* Prints the verdict on each. Returns false if one is exceeded, or cannot be shown to be met. */
bool budgets_check(const struct results *results, struct collector *collector);
