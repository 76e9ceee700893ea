/* What `tracer report` prints: the largest functions and labels, or what changed. */
#pragma once

#include "profile/profile.h"

#include <stdio.h>

void report_summary_print(FILE *out, const struct profile *profile);
