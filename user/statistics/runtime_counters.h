/* For the summary: the counters that a runtime keeps for a whole process, in its own memory. */
#pragma once

#include "model/model.h"

struct runtime_counter {
    const struct process *process;
    const char *name;
    u64 value;
    bool is_final; /* else its process has ended, and this is the value at its last tick */
};

struct runtime_counters {
    const struct kernel *kernel;
    struct table sources; /* the processes and runtimes that have any */
    struct table values;  /* of struct runtime_counter */
};

void runtime_counters_init(struct runtime_counters *counters, struct model *model);
void runtime_counters_free(struct runtime_counters *counters);
