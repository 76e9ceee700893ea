/* `tracer dump`: what every thread and task is doing now. */
#pragma once

#include "run/recording.h"

/* For a recording whose processes are followed. Returns an exit status. */
int dump_run(struct recording *recording);
