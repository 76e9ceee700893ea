/* What a process has mapped, and the way to its files. */
#pragma once

#include "target/process.h"

/* An executable mapping. */
struct mapping {
    u64 start;
    u64 end;
    u64 offset;
    u64 device;
    u64 inode;  /* 0 for code that no file backs, or that is shared */
    char *path; /* empty if anonymous */
    bool is_main_program;
    bool is_shared;
    bool is_moved; /* to huge pages, so that the kernel no longer knows its file */
};

struct mappings {
    ARRAY(struct mapping) code;
};

/* For a line of /proc/PID/maps, which `path` then points into. Returns its "rwxp", or null. */
const char *mapping_parse(char *line, struct mapping *mapping);

int process_read_mappings(pid_t tid, struct mappings *mappings);
void mappings_free(struct mappings *mappings);

/* The tracer's own mapping at an address, executable or not. Its path is not set. */
bool process_own_mapping(u64 address, struct mapping *mapping);

/* These return a descriptor that can only be passed to fstat() and reopen_regular_file(), or a
 * negative errno. The first finds the mapped file even if it was deleted or replaced; the second
 * resolves a path, symbolic links included, inside the process's root. */
int process_find_mapped_file(pid_t tid, const struct mapping *mapping);
int process_find_path(pid_t tid, const char *path);

/* True if the same file is surely still mapped there. It costs less than reading the mappings. */
bool process_still_maps(pid_t tid, const struct mapping *mapping);

/* Whether a sandbox makes process_find_path() fail. That warns of it once, with these words. */
bool process_paths_are_forbidden(void);

#define FORBIDDEN_PATHS                                                                            \
    "a sandbox forbids openat2(), so perf maps, debug files and the names of containers are "      \
    "missing; allow that call, and in a systemd unit remove RestrictSUIDSGID"

/* Opens for reading what `found` refers to, and closes `found`. A FIFO or device is refused. */
int reopen_regular_file(int found);
