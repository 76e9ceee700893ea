#pragma once

#include "cli/options.h"

/* Reports on this kernel and on the given processes. Returns the exit status. */
int doctor_run(const struct options *options);
