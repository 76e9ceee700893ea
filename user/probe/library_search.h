/* Guesses which files a process will load, before it does. A probe that is attached to a file by
 * then misses none of its calls, and the target need not be held up. A wrong guess costs nothing.
 */
#pragma once

#include "model/processes.h"

struct file_list {
    ARRAY(const struct file *) all;
};

/* Whether the user's `binary` means this path: by its whole name, or by the start of it up to a
 * version, as libc means libc.so.6. */
bool library_name_matches(const char *binary, const char *path);

/* Adds what the listed files need, and what those need. */
void library_add_dependencies(struct files *files, const struct process *process,
                              struct file_list *list);

/* Where dlopen() or exec would most likely find it. `beside` is one more file to look next to. */
const struct file *library_find(struct files *files, const struct process *process,
                                const struct file *program, const char *binary, const char *beside);
