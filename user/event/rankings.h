/* The summary's tables of functions. */
#pragma once

#include "profile/profile.h"

#define SHOWN_THREADS 8

void rankings_print_hottest(const struct profile *profile);

/* For a sample type in bytes. `what` says what they are, such as "in use". */
void rankings_print_largest(const struct profile *profile, u32 sample_type, const char *what,
                            const char *coverage);
void rankings_print_shares(const struct profile *profile, const char *what, const char *coverage);
