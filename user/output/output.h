/* Where profiles go, and in which format. */
#pragma once

#include "output/format.h"

struct output {
    const char *path; /* see sink.h */
    const struct format *format;
};

/* Finds out before recording whether writing will work. These log a failure. */
int output_check(const struct output *output);
int output_encode(const struct output *output, const struct profile *profile,
                  const struct grouping *grouping, struct buffer *content);
int output_write(const struct output *output, const struct profile *profile,
                 const struct grouping *grouping);
