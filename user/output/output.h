/* Where profiles go. A file appears whole or not at all, and belongs to the user who ran sudo. */
#pragma once

#include "output/format.h"

#include <stdio.h>

struct output {
    const char *path; /* "-" is standard output */
    const struct format *format;
};

bool output_is_stream(const struct output *output);

/* Finds out before recording whether writing will work. These log a failure. */
int output_check(const struct output *output);
/* For a file that grows while recording, and so is written in place. Null if it fails. */
FILE *output_open_growing(const char *path, const char *flag);

int output_write(const struct output *output, const struct profile *profile,
                 const struct grouping *grouping);
