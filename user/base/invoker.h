/* The user who ran sudo: files and launched commands are theirs, not root's. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* False if the tracer was not started through sudo by another user. */
bool invoker_find(uid_t *uid, gid_t *gid);

/* Makes this process the invoker's for good, if there is one. Returns a negative errno. */
int invoker_become(void);
