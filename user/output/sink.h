/* Puts bytes at a path that the user has named, with the rights of the user who ran sudo.
 *
 * A file appears whole or not at all. A pipe or a device is written to, not replaced, and no wait
 * for one outlasts a signal to end. "-" is standard output. */
#pragma once

#include "base/buffer.h"

#include <stdio.h>

bool sink_is_standard_output(const char *path);
bool sink_is_stream(const char *path);

/* These log a failure, and return a negative errno. The first finds out whether writing will work.
 */
int sink_check(const char *path);
int sink_write(const char *path, const struct buffer *content);

/* For what grows while recording, and so is written in place. Returns a descriptor. `flag` is how
 * the user can choose another place. */
int sink_open_growing(const char *path, const char *flag);

/* Takes such a descriptor. */
FILE *sink_as_file(int fd);

/* Whether this many bytes more would leave others the last part of the disk. If not, sets `kept` to
 * the size of that part. */
bool sink_has_room(const char *path, u64 size, u64 *kept);

int sink_remove(const char *path);
