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

#define PROC_PATH_SIZE 96

/* Writes /proc/PID/ENTRY to `path`, and returns that. */
const char *proc_path(char path[PROC_PATH_SIZE], pid_t pid, const char *entry);

/* Cuts off the " (deleted)" that /proc puts after the path of a file that has been removed. */
void proc_trim_deleted(char *path);

/* Appends a file of /proc/PID. */
int process_read_entry(struct buffer *out, pid_t pid, const char *entry);

enum stat_field {
    STAT_PARENT = 4,
    STAT_FLAGS = 9,
    STAT_REAPED_USER_TIME = 16,
    STAT_REAPED_SYSTEM_TIME = 17,
    STAT_START_TIME = 22,
};

/* From /proc/PID/stat; 0 if it has ended. */
u64 process_stat_field(pid_t pid, enum stat_field wanted);
pid_t process_parent(pid_t pid);

/* By the kernel's accounting: of all its threads, and of the children that it has waited for. 0 if
 * it has gone. */
u64 process_cpu_ns(pid_t pid);
u64 process_reaped_cpu_ns(pid_t pid);

struct pids {
    ARRAY(pid_t) all;
};

/* The entries of a folder that are named by a number, as those of /proc. */
struct pids pids_in_folder(const char *path);
struct pids process_threads(pid_t pid);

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

/* Whether its command name, or the name of its program's file, is one of these. */
bool process_has_name(pid_t pid, const char *const *names, size_t count);
bool process_is_kernel_thread(pid_t pid);

/* The number of the tracer's PID namespace; 0 for the initial one. */
u64 process_own_pid_namespace(void);

/* From the environment that it started with, or null. The caller frees it. */
char *process_variable(pid_t tid, const char *name);

/* A hash of the machine's boot id, which does not give the id away. 0 if it is unknown. */
s64 machine_boot(void);
