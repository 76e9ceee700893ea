/* The environment that a launched command gets: the one it would have had without sudo. */
#pragma once

#include "base/array.h"

struct environment {
    ARRAY(char *) entries; /* NAME=VALUE; a null pointer follows the last */
};

struct environment environment_for_command(void);
void environment_free(struct environment *environment);

/* Null if it is not set. */
const char *environment_get(const struct environment *environment, const char *name);

/* `entry` is NAME=VALUE, and is copied. */
void environment_set(struct environment *environment, const char *entry);
