/* Finds which functions are the same in two versions of a program. */
#pragma once

#include "profile/profile.h"

/* For a finished profile whose identity is not SAME_DEFINITION. Gives each function the first that
 * is the same one, in `same_functions`, and likewise each string that is a script's path. */
void profile_match(struct profile *profile);
