/* A program can load its library of tasks at any time, and a walker must then be told of it. */
#pragma once

#include "model/processes.h"

/* Looks now, in one process. */
void task_labels_find(struct processes *processes, struct process *process, pid_t tid);

/* Looks in each process whose turn it is: often while it is new, then seldom. Returns how soon it
 * should be called again. */
u64 task_labels_poll(struct processes *processes, bool are_new);
