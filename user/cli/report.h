/* `tracer report`: merges, compares and converts files. It needs no privilege. */
#pragma once

#include "cli/options.h"

/* Returns an exit status. */
int report_run(const struct options *options);
