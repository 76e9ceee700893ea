/* --heap-objects where an interpreter's allocator cannot be probed. */
#pragma once

#include "run/targets.h"

/* Has a command use malloc in its place. For a running process that does not, logs what to do and
 * returns false. */
bool heap_objects_prepare(struct targets *targets, const struct processes *processes);
