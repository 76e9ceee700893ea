/* From a sample's record to a struct sample: decodes its two walks, finishes and merges them, and
 * tells the subscribers. */
#pragma once

#include "stack/engine.h"

void samples_take(struct engine *engine, const struct sample_record *record, size_t size);

/* The part of that which needs the files of the stack. */
void samples_take_stack(struct engine *engine, struct thread *thread,
                        const struct sample_record *record, size_t size);

/* Gives the ticks that still wait for the thread's next stack to its last one. */
void samples_repeat_last_tick(struct engine *engine, struct thread *thread);
