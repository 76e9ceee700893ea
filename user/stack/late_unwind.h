/* Finishes a walk that BPF had to leave at a file it had no table for, as just after exec or
 * dlopen. The target is never held up, so this works on the copy of the stack in the sample. */
#pragma once

#include "stack/merge.h"
#include "model/processes.h"

/* `walk` ends with the frame in that file, and has room for MAX_NATIVE_FRAMES. `handle` gets the
 * records of the functions that generated code turns out to be. */
void late_unwind(struct files *files, const struct process *process,
                 const struct sample_record *sample, const struct stack_copy *copy,
                 struct walk *walk, kernel_record_fn *handle, void *context);
