/* For the summary: the counters that a runtime keeps for a whole process, in its own memory. */
#pragma once

#include "model/processes.h"

struct runtime_counter {
    const struct process *process;
    const char *name;
    u64 value;
    bool is_final; /* else its process has ended, and this is the value at its last tick */
};

struct runtime_counters {
    struct table sources; /* the processes and runtimes that have any */
    struct table values;  /* of struct runtime_counter */
};

void counters_init(struct runtime_counters *counters);
void counters_free(struct runtime_counters *counters);

void counters_on_report(struct runtime_counters *counters, const struct process *process,
                        const struct function_record *record, const struct memory *memory);

/* Reads those of the processes that still run once more. */
void counters_finish(struct runtime_counters *counters, const struct kernel *kernel);
