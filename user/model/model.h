/* All that the tracer knows of the target apart from its stacks, kept current from BPF's records.
 */
#pragma once

#include "model/functions.h"
#include "model/overhead.h"
#include "model/threads.h"

struct model {
    struct kernel *kernel;
    struct subscribers subscribers;
    struct files files;
    struct processes processes;
    struct threads threads;
    struct functions functions;
    struct overhead overhead;
    const char *target_name; /* null for a command or pids */
    bool is_machine;         /* so no process stands for the target */
    bool skips_unreadable;   /* processes that the tracer may not read are no failure */
    u64 unreadable_processes;
    struct process nobody; /* the main process of a cgroup that has none yet */
    struct process *main_process;
    char description[256]; /* of the main process, such as "python3, CPython 3.11" */
};

/* `max_overhead` is in percent. The model must not move afterwards. */
void model_init(struct model *model, struct kernel *kernel, double max_overhead);
void model_free(struct model *model);

/* Starts to follow a process. The first is the main one. Logs a failure and returns null. */
struct process *model_add_process(struct model *model, pid_t pid, u64 flags, bool is_named);
void model_describe(struct model *model);

void model_on_process(struct model *model, const struct process_record *record);
void model_on_function(struct model *model, const struct function_record *record, size_t size);
