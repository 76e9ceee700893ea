/* Joins a native and a script stack, which were walked apart, into one. */
#pragma once

#include "model/walk.h"

/* `script` holds each runtime's frames in turn.
 * Writes the frames to `merged`, leaf first, and returns how many. Script frames go just inside
 * the native frame that runs them. If the script stack is cut short, the result ends with it. */
size_t merge_stacks(const struct walk *native, const struct walk *script,
                    const struct frame **merged);
