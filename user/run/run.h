/* One recording from start to end: `tracer`, or its `top`, `serve` or `dump`. */
#pragma once

#include "run/config.h"

/* Records, writes the profiles and prints the summary. Returns the exit status. */
int run_recording(const struct run_config *config);
