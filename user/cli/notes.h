/* Each way in which a recording is less than the truth, as a line for the summary and the profile.
 */
#pragma once

#include "cli/results.h"

void notes_gather(struct results *results);
void notes_print(const struct notes *notes);
void notes_print_all(const struct results *results);
