/* Each way in which a recording is less than the truth, as a line for the summary and the profile.
 */
#pragma once

#include "run/results.h"

/* With `earlier_counts`, a table of u64, each count is what has been added since the last call. */
void notes_gather(struct results *results, struct table *earlier_counts);
void notes_print(const struct notes *notes);
void notes_print_all(const struct results *results);
