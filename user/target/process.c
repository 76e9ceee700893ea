#include "target/process.h"

#include "base/buffer.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/table.h"
#include "base/text.h"

#include <dirent.h>
#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define PF_KTHREAD 0x00200000
#define INITIAL_PID_NAMESPACE 0xeffffffcU
#define THREAD_STRUCT_SIZE 2048

const char *proc_path(char path[PROC_PATH_SIZE], pid_t pid, const char *entry)
{
    snprintf(path, PROC_PATH_SIZE, "/proc/%d/%s", pid, entry);
    return path;
}

void proc_trim_deleted(char *path)
{
    static const char deleted[] = " (deleted)";

    if (text_ends_with(path, deleted))
        path[strlen(path) - strlen(deleted)] = '\0';
}

int process_read_entry(struct buffer *out, pid_t pid, const char *entry)
{
    char path[PROC_PATH_SIZE];

    return buffer_read_file(out, proc_path(path, pid, entry));
}

/* The process that a thread belongs to, or 0. */
static pid_t read_owner(pid_t tid)
{
    SCOPED struct buffer status = {0};

    process_read_entry(&status, tid, "status");

    const char *line = strstr(buffer_text(&status), "\nTgid:");

    return line ? (pid_t)strtol(line + strlen("\nTgid:"), NULL, 10) : 0;
}

u64 process_stat_field(pid_t pid, enum stat_field wanted)
{
    SCOPED struct buffer stat = {0};

    process_read_entry(&stat, pid, "stat");

    /* The second field is the name, which may hold anything. */
    const char *field = strrchr(buffer_text(&stat), ')');

    for (unsigned i = 2; field && i < wanted; i++)
        field = strchr(field + 1, ' ');
    return field ? strtoull(field, NULL, 10) : 0;
}

pid_t process_parent(pid_t pid)
{
    return (pid_t)process_stat_field(pid, STAT_PARENT);
}

u64 process_cpu_ns(pid_t pid)
{
    clockid_t clock;

    return clock_getcpuclockid(pid, &clock) ? 0 : clock_ns(clock);
}

u64 process_reaped_cpu_ns(pid_t pid)
{
    return (process_stat_field(pid, STAT_REAPED_USER_TIME) +
            process_stat_field(pid, STAT_REAPED_SYSTEM_TIME)) *
           (NS_PER_SECOND / sysconf(_SC_CLK_TCK));
}

bool process_is_kernel_thread(pid_t pid)
{
    return process_stat_field(pid, STAT_FLAGS) & PF_KTHREAD;
}

u64 process_own_pid_namespace(void)
{
    struct stat status;

    if (stat("/proc/self/ns/pid", &status) || status.st_ino == INITIAL_PID_NAMESPACE)
        return 0;
    return status.st_ino;
}

static bool is_32_bit(pid_t tid)
{
    char path[PROC_PATH_SIZE];
    u8 identity[EI_NIDENT] = {0};
    int fd = open(proc_path(path, tid, "exe"), O_RDONLY | O_CLOEXEC);

    if (fd < 0)
        return false;

    bool result = read(fd, identity, sizeof(identity)) > 0 && identity[EI_CLASS] == ELFCLASS32;

    close(fd);
    return result;
}

static int check_process(pid_t pid)
{
    pid_t owner = read_owner(pid);
    char name[COMM_SIZE];

    process_name(pid, name);
    if (!owner) {
        log_error("no process has pid %d; find the pid with `pgrep NAME` or `ps ax`", pid);
        return -ESRCH;
    }
    if (owner != pid) {
        log_error("%d is a thread of process %d; use -p %d, which covers all its threads", pid,
                  owner, owner);
        return -EINVAL;
    }
    if (process_is_kernel_thread(pid)) {
        log_error("%d (%s) is a kernel thread, which runs no program; choose a user process", pid,
                  name);
        return -EINVAL;
    }

    pid_t tid = process_live_thread(pid);

    if (!tid) {
        log_error("process %d (%s) has already exited; start it again, or launch it with "
                  "`tracer -- COMMAND`",
                  pid, name);
        return -ESRCH;
    }
    if (is_32_bit(tid)) {
        log_error("%d (%s) is a 32-bit process, which is not supported; run a 64-bit build", pid,
                  name);
        return -ENOEXEC;
    }
    return 0;
}

int process_open(pid_t pid)
{
    /* Opened first, so that what is checked is what is watched. */
    int fd = (int)syscall(SYS_pidfd_open, pid, 0);
    int open_error = errno;
    int error = check_process(pid);

    if (!error && fd < 0) {
        log_error("cannot watch process %d: %s; check that /proc is this PID namespace's", pid,
                  strerror(open_error));
        return -open_error;
    }
    if (error && fd >= 0)
        close(fd);
    return error ? error : fd;
}

static bool has_address_space(pid_t tid)
{
    char path[PROC_PATH_SIZE], first;

    return readlink(proc_path(path, tid, "exe"), &first, 1) > 0 || errno == EACCES;
}

pid_t process_live_thread(pid_t pid)
{
    return has_address_space(pid) ? pid : process_other_thread(pid, pid);
}

struct pids pids_in_folder(const char *path)
{
    struct pids pids = {0};
    DIR *folder = opendir(path);

    for (struct dirent *entry; folder && (entry = readdir(folder));)
        if (strtol(entry->d_name, NULL, 10) > 0)
            array_push(&pids.all, (pid_t)strtol(entry->d_name, NULL, 10));
    if (folder)
        closedir(folder);
    return pids;
}

struct pids process_threads(pid_t pid)
{
    char path[PROC_PATH_SIZE];

    return pids_in_folder(proc_path(path, pid, "task"));
}

pid_t process_other_thread(pid_t pid, pid_t except)
{
    SCOPED struct pids threads = process_threads(pid);

    array_for_each (tid, &threads.all)
        if (*tid != except && has_address_space(*tid))
            return *tid;
    return 0;
}

bool process_thread_exists(pid_t pid, pid_t tid)
{
    return tgkill(pid, tid, 0) == 0 || errno != ESRCH;
}

u64 process_robust_list(pid_t tid)
{
    u64 address = 0;
    size_t size;

    syscall(SYS_get_robust_list, tid, &address, &size);
    return address;
}

pid_t process_thread_at(pid_t pid, u64 thread_pointer)
{
    SCOPED struct pids threads = process_threads(pid);

    array_for_each (tid, &threads.all)
        if (thread_pointer && process_robust_list(*tid) - thread_pointer < THREAD_STRUCT_SIZE)
            return *tid;
    return 0;
}

pid_t process_inner_id(pid_t tid)
{
    SCOPED struct buffer status = {0};
    pid_t id = 0;

    process_read_entry(&status, tid, "status");
    for (char *next = strstr(buffer_text(&status), "\nNSpid:");
         next && (next = strpbrk(next + !id, "\t\n")) && *next == '\t';)
        id = (pid_t)strtol(next, &next, 10);
    return id;
}

pid_t process_outer_tid(pid_t pid, pid_t inner_tid)
{
    pid_t inner_pid = process_inner_id(pid);

    if (!inner_pid || inner_pid == pid)
        return inner_tid;

    SCOPED struct pids threads = process_threads(pid);

    array_for_each (tid, &threads.all)
        if (process_inner_id(*tid) == inner_tid)
            return *tid;
    return 0;
}

void process_name(pid_t pid, char name[COMM_SIZE])
{
    SCOPED struct buffer comm = {0};

    process_read_entry(&comm, pid, "comm");
    comm.size -= comm.size > 0;
    snprintf(name, COMM_SIZE, "%s", buffer_text(&comm));
}

bool process_has_name(pid_t pid, const char *const *names, size_t count)
{
    char command[COMM_SIZE], path[PROC_PATH_SIZE], program[PATH_MAX] = "";

    process_name(pid, command);
    if (readlink(proc_path(path, process_live_thread(pid), "exe"), program, sizeof(program) - 1) >
        0)
        proc_trim_deleted(program);
    for (size_t i = 0; i < count; i++)
        if (!strcmp(names[i], command) || !strcmp(names[i], text_base_name(program)))
            return true;
    return false;
}

char *process_variable(pid_t tid, const char *name)
{
    SCOPED struct buffer all = {0};

    process_read_entry(&all, tid, "environ");
    buffer_text(&all);
    for (EACH_STRING(entry, &all))
        if (text_starts_with(entry, name) && entry[strlen(name)] == '=')
            return alloc_text(entry + strlen(name) + 1);
    return NULL;
}

s64 machine_boot(void)
{
    SCOPED struct buffer id = {0};

    buffer_read_file(&id, "/proc/sys/kernel/random/boot_id");
    return id.size ? (s64)(hash_bytes(id.data, id.size) >> 32) + 1 : 0;
}
