/* Checks the callers that a walk has guessed, by frame pointer or by a derived rule. */
#pragma once

#include "model/files.h"

/* Ends the walk before the first such frame that cannot have made its call. Takes FRAME_GUESSED
 * off all frames. */
void guesses_check(const struct files *files, struct walk *native);
