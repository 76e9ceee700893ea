/* A sample that BPF could not finish waits here while the files of its process are loaded. */
#pragma once

#include "stack/engine.h"

/* For a sample whose walk ended at `address`, in the file with `key`, which BPF has no table for.
 * Has that file loaded, and keeps a copy of the record. */
void waiting_keep(struct engine *engine, struct thread *thread, const struct sample_record *record,
                  size_t size, u64 key, u64 address);

/* Takes the samples whose files have been loaded by now, or if `waits`, all of them. Only a
 * call that waits may be made during a drain. */
void waiting_finish(struct engine *engine, bool waits);
