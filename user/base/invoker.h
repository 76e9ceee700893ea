/* The user who ran sudo: files and launched commands are theirs, not root's. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* False if the tracer was not started through sudo by another user. */
bool invoker_find(uid_t *uid, gid_t *gid);

/* Makes this process the invoker's for good, if there is one. Returns a negative errno. */
int invoker_become(void);

/* Between these two, the calling thread has the invoker's rights on files, and what it creates is
 * the invoker's. Call the second also if the first fails, which it does with a negative errno. */
int invoker_borrow_rights(void);
void invoker_return_rights(void);

/* The invoker, or else the tracer's own user. */
uid_t invoker_or_self(void);
