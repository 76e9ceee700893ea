#pragma once

#include "cli/options.h"

/* Records, writes the profiles and prints the summary. Returns the exit status. */
int record_run(const struct options *options);
