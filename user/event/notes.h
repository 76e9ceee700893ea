/* A note tells of one way in which a recording is less than the truth. It is a line of the summary,
 * and a comment in the profile. */
#pragma once

#include "base/table.h"

struct notes {
    ARRAY(char *) all;
    /* By text, what the earlier periods have counted. Null if counts are from the attach. */
    struct table *earlier_counts;
};

/* Those that go into every event's profile. */
struct shared_notes {
    struct notes of_samples;
    struct notes of_probes;
};

/* Empties the list. */
void notes_reset(struct notes *notes, struct table *earlier_counts);

void notes_add(struct notes *notes, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* These add "3 NOUNs WHAT", unless the number is 0. The first is for a count that grows from the
 * attach on, and shows this period's part of it. */
void notes_count(struct notes *notes, u64 count, const char *noun, const char *what);
void notes_number(struct notes *notes, u64 number, const char *noun, const char *what);

/* This period's part of a growing count, which goes by `name`. */
u64 notes_new_part(const struct notes *notes, u64 count, const char *name);

void notes_print(const struct notes *notes);
