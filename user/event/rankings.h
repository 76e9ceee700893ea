/* The summary's tables of functions and threads. */
#pragma once

#include "profile/hottest.h"
#include "event/event.h"

#define SHOWN_THREADS 8

void rankings_print_hottest(const struct profile *profile);

/* For a sample type in bytes. `what` says what they are, such as "in use". */
void rankings_print_largest(const struct profile *profile, u32 sample_type, const char *what,
                            const char *coverage);

/* `how` stands before the function's name, such as "allocated by". */
void rankings_find_growth(const struct profile *profile, u32 sample_type, const char *how,
                          struct growth *growth);
void rankings_print_shares(const struct profile *profile, const char *what, const char *coverage,
                           struct sample_choice choice);

/* The threads with the most of a count in bytes, and beside it another count. */
void rankings_print_threads(const struct threads *all, enum thread_count bytes,
                            enum thread_count events, const char *bytes_name,
                            const char *events_name, const char *coverage);

/* Ends a table of threads: says how many it has left out, and frees the list. */
void rankings_end_threads(struct thread_list *threads);

/* For a profile of tasks. */
void rankings_print_awaiting(const struct profile *profile);
