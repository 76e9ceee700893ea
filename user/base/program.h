/* Runs another program for its output. */
#pragma once

#include "base/buffer.h"

/* Waits for it. Returns its exit status, or a negative errno if it could not be started. What it
 * prints on standard error is dropped. */
int program_run(const char *const *words, struct buffer *output);
