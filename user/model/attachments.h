/* Attaches the runtimes whose interpreters a process has mapped, and tells BPF of them. */
#pragma once

#include "model/processes.h"

/* Does nothing if the runtime's files are as they were. `tid` is a live thread. */
void attachments_update(struct processes *processes, struct process *process, pid_t tid,
                        enum runtime_id runtime);

void attachments_inherit(struct processes *processes, struct process *child,
                         const struct process *parent);

/* Null if no mapped file holds one. */
const struct interpreter *process_interpreter(const struct process *process,
                                              enum runtime_id runtime);

/* Null unless the runtime is attached. */
struct runtime_instance *process_runtime(const struct process *process, enum runtime_id runtime);

/* What the runtime's walker has been told of the process, or null. */
const struct runtime_config *process_walker_config(const struct process *process,
                                                   enum runtime_id runtime);

/* Attaches a partial runtime again, ever less often. */
void attachments_complete(struct processes *processes, struct process *process,
                          enum runtime_id runtime);

/* Whether the stack runs in another copy of an interpreter than the one that is read. If so, the
 * choice is made again, as that one may have ended. */
bool attachments_miss_a_copy(struct processes *processes, struct process *process,
                             struct walk *native);

/* For an allocator function that was found in the runtime's memory. */
void attachments_add_allocator(struct processes *processes, struct process *process,
                               enum runtime_id runtime, u64 address);

/* For a runtime that is set up from outside, not detected. */
void attachments_set(struct processes *processes, struct process *process, enum runtime_id runtime,
                     const struct runtime_instance *instance);

/* Turns off, or on again, the walkers of the interpreters in this file. */
void attachments_mute(struct processes *processes, struct process *process, const struct file *file,
                      bool is_muted);
