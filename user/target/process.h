/* A running process, seen from outside. A thread's id works wherever its process's does, and is
 * the only way in once the main thread has exited. */
#pragma once

#include "base/array.h"
#include "base/buffer.h"
#include "record.h"

#include <sys/types.h>

/* Checks that `pid` can be profiled, and returns a descriptor that polls readable when it has
 * ended. On failure it logs why and returns a negative errno. */
int process_open(pid_t pid);

/* Appends a file of /proc/PID. */
int process_read_entry(struct buffer *out, pid_t pid, const char *entry);

enum stat_field {
    STAT_PARENT = 4,
    STAT_FLAGS = 9,
    STAT_START_TIME = 22,
};

/* From /proc/PID/stat; 0 if it has ended. */
u64 process_stat_field(pid_t pid, enum stat_field wanted);

struct thread_ids {
    ARRAY(pid_t) all;
};

struct thread_ids process_threads(pid_t pid);

/* A thread that still has the address space, or 0. */
pid_t process_live_thread(pid_t pid);
pid_t process_other_thread(pid_t pid, pid_t except);
bool process_thread_exists(pid_t pid, pid_t tid);
/* The thread whose pthread_t this is, or 0. It works for glibc only. */
pid_t process_thread_at(pid_t pid, u64 thread_pointer);

/* The id that a thread has in its own PID namespace. 0 if it has ended. */
pid_t process_inner_id(pid_t tid);

/* The tid that the tracer sees, for one in the process's own PID namespace. 0 if it is not known.
 */
pid_t process_outer_tid(pid_t pid, pid_t inner_tid);

/* In a thread of glibc, an address just above its thread pointer. Else 0. */
u64 process_robust_list(pid_t tid);
void process_name(pid_t pid, char name[COMM_SIZE]);

/* From the environment that it started with, or null. The caller frees it. */
char *process_variable(pid_t tid, const char *name);

/* An executable mapping. */
struct mapping {
    u64 start;
    u64 end;
    u64 offset;
    u64 device;
    u64 inode;
    char *path; /* empty if anonymous */
    bool is_main_program;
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

/* Opens for reading what `found` refers to, and closes `found`. A FIFO or device is refused. */
int reopen_regular_file(int found);
