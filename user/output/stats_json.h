/* Statistics as one line of JSON. docs/statistics.md has the schema. */
#pragma once

#include "profile/statistics.h"

#include <stdio.h>

/* A line can be tens of megabytes, so it is written as it is made. Returns a negative errno. */
int stats_json_write(const struct statistics *statistics, FILE *file);
