/* Says in words each way in which a recording falls short. */
#pragma once

#include "cli/results.h"

/* Fills in the results' notes, and adds them to each profile as comments. */
void notes_gather(struct results *results);

/* Whether probes missed calls that the target made while it was recorded. */
bool notes_counts_are_partial(const struct results *results);

/* Whether each free was seen for as long as the recording ran. */
bool notes_frees_were_watched(const struct results *results);

void notes_print(const struct notes *notes);
