/* The part of a script's path that belongs to the program, and not to where it is installed. */
#pragma once

#include "profile/profile.h"

/* Without the folder that libraries are installed in, if it lies in one. */
const char *path_in_library(const char *path);

/* How many bytes at their ends are the same names of folders and of the file. */
size_t path_common_end(const char *a, const char *b);

/* From the outermost folder that holds one of the profile's scripts, or from its library's. It is
 * made longer where two files would look the same. `file` is the id of a string. */
const char *profile_short_path(const struct profile *profile, u32 file);
