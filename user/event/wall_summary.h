/* The summary's part for wall. */
#pragma once

#include "profile/profile.h"

void wall_summary_print(const struct profile *profile, const char *coverage);
