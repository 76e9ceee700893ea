/* One recording from start to end: `tracer`, `tracer top` or `tracer serve`. */
#pragma once

#include "run/config.h"

/* Records, writes the profiles and prints the summary. Returns the exit status. */
int run_recording(const struct run_config *config);
