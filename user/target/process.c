#include "target/process.h"

#include "base/buffer.h"
#include "base/log.h"
#include "base/text.h"

#include <dirent.h>
#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/openat2.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define PF_KTHREAD 0x00200000
#define PROC_PATH_SIZE 96
#define THREAD_STRUCT_SIZE 2048

static const char *proc_path(char path[PROC_PATH_SIZE], pid_t pid, const char *entry)
{
    snprintf(path, PROC_PATH_SIZE, "/proc/%d/%s", pid, entry);
    return path;
}

int process_read_entry(struct buffer *out, pid_t pid, const char *entry)
{
    char path[PROC_PATH_SIZE];

    return buffer_read_file(out, proc_path(path, pid, entry));
}

/* The process that a thread belongs to, or 0. */
static pid_t read_owner(pid_t tid)
{
    struct buffer status = {0};

    process_read_entry(&status, tid, "status");

    const char *line = strstr(buffer_text(&status), "\nTgid:");
    pid_t owner = line ? (pid_t)strtol(line + strlen("\nTgid:"), NULL, 10) : 0;

    buffer_free(&status);
    return owner;
}

u64 process_stat_field(pid_t pid, enum stat_field wanted)
{
    struct buffer stat = {0};

    process_read_entry(&stat, pid, "stat");

    /* The second field is the name, which may hold anything. */
    const char *field = strrchr(buffer_text(&stat), ')');

    for (unsigned i = 2; field && i < wanted; i++)
        field = strchr(field + 1, ' ');

    u64 value = field ? strtoull(field, NULL, 10) : 0;

    buffer_free(&stat);
    return value;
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
    if (process_stat_field(pid, STAT_FLAGS) & PF_KTHREAD) {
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

struct thread_ids process_threads(pid_t pid)
{
    char path[PROC_PATH_SIZE];
    struct thread_ids threads = {0};
    DIR *folder = opendir(proc_path(path, pid, "task"));

    if (!folder)
        return threads;
    for (struct dirent *entry; (entry = readdir(folder));)
        if (entry->d_name[0] != '.')
            array_push(&threads.all, (pid_t)strtol(entry->d_name, NULL, 10));
    closedir(folder);
    return threads;
}

pid_t process_other_thread(pid_t pid, pid_t except)
{
    struct thread_ids threads = process_threads(pid);
    pid_t found = 0;

    array_for_each (tid, &threads.all)
        if (!found && *tid != except && has_address_space(*tid))
            found = *tid;
    array_free(&threads.all);
    return found;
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
    struct thread_ids threads = process_threads(pid);
    pid_t found = 0;

    array_for_each (tid, &threads.all)
        if (!found && thread_pointer &&
            process_robust_list(*tid) - thread_pointer < THREAD_STRUCT_SIZE)
            found = *tid;
    array_free(&threads.all);
    return found;
}

pid_t process_inner_id(pid_t tid)
{
    struct buffer status = {0};
    pid_t id = 0;

    process_read_entry(&status, tid, "status");
    for (char *next = strstr(buffer_text(&status), "\nNSpid:");
         next && (next = strpbrk(next + !id, "\t\n")) && *next == '\t';)
        id = (pid_t)strtol(next, &next, 10);
    buffer_free(&status);
    return id;
}

pid_t process_outer_tid(pid_t pid, pid_t inner_tid)
{
    pid_t inner_pid = process_inner_id(pid), found = 0;

    if (!inner_pid || inner_pid == pid)
        return inner_tid;

    struct thread_ids threads = process_threads(pid);

    array_for_each (tid, &threads.all)
        found = !found && process_inner_id(*tid) == inner_tid ? *tid : found;
    array_free(&threads.all);
    return found;
}

void process_name(pid_t pid, char name[COMM_SIZE])
{
    struct buffer comm = {0};

    process_read_entry(&comm, pid, "comm");
    comm.size -= comm.size > 0;
    snprintf(name, COMM_SIZE, "%s", buffer_text(&comm));
    buffer_free(&comm);
}

char *process_variable(pid_t tid, const char *name)
{
    struct buffer all = {0};
    char *value = NULL;

    process_read_entry(&all, tid, "environ");
    for (const char *entry = buffer_text(&all); !value && entry < all.data + all.size;
         entry += strlen(entry) + 1)
        if (text_starts_with(entry, name) && entry[strlen(name)] == '=')
            value = alloc_text(entry + strlen(name) + 1);
    buffer_free(&all);
    return value;
}

/* start-end permissions offset device inode path */
const char *mapping_parse(char *line, struct mapping *mapping)
{
    mapping->start = strtoull(line, &line, 16);
    mapping->end = strtoull(line + (*line == '-'), &line, 16);
    if (strnlen(line, 6) < 6)
        return NULL;

    const char *permissions = line + 1;

    mapping->offset = strtoull(line + 6, &line, 16);
    mapping->device = strtoull(line, &line, 16) << 32;
    mapping->device |= strtoull(line + (*line == ':'), &line, 16);
    mapping->inode = strtoull(line, &line, 10);
    mapping->path = line + strspn(line, " ");
    return permissions;
}

int process_read_mappings(pid_t tid, struct mappings *mappings)
{
    static const char deleted[] = " (deleted)";
    char path[PROC_PATH_SIZE], program[PATH_MAX] = "";
    struct buffer maps = {0};
    int error = process_read_entry(&maps, tid, "maps");
    char *rest = buffer_text(&maps);

    *mappings = (struct mappings){0};
    if (readlink(proc_path(path, tid, "exe"), program, sizeof(program) - 1) < 0 && !error)
        error = -errno;
    for (char *line; !error && (line = strsep(&rest, "\n"));) {
        struct mapping mapping;

        const char *permissions = mapping_parse(line, &mapping);

        if (!permissions || permissions[2] != 'x')
            continue;
        mapping.is_main_program = strcmp(mapping.path, program) == 0;
        if (text_ends_with(mapping.path, deleted))
            mapping.path[strlen(mapping.path) - strlen(deleted)] = '\0';
        mapping.path = alloc_text(mapping.path);
        array_push(&mappings->code, mapping);
    }
    buffer_free(&maps);
    return error;
}

bool process_own_mapping(u64 address, struct mapping *mapping)
{
    struct buffer maps = {0};
    bool is_found = false;

    buffer_read_file(&maps, "/proc/self/maps");
    for (char *rest = buffer_text(&maps), *line; !is_found && (line = strsep(&rest, "\n"));) {
        mapping_parse(line, mapping);
        is_found = address >= mapping->start && address < mapping->end;
    }
    mapping->path = NULL;
    buffer_free(&maps);
    return is_found;
}

void mappings_free(struct mappings *mappings)
{
    array_for_each (mapping, &mappings->code)
        free(mapping->path);
    array_free(&mappings->code);
}

int process_find_path(pid_t tid, const char *path)
{
    struct open_how how = {.flags = O_PATH | O_CLOEXEC,
                           .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS};
    char root_path[PROC_PATH_SIZE];
    int root = open(proc_path(root_path, tid, "root"), O_PATH | O_CLOEXEC);

    if (root < 0)
        return -errno;

    int fd = (int)syscall(SYS_openat2, root, path, &how, sizeof(how));
    int result = fd < 0 ? -errno : fd;

    close(root);
    return result;
}

int process_find_mapped_file(pid_t tid, const struct mapping *mapping)
{
    char path[PROC_PATH_SIZE];
    struct stat status;

    if (!mapping->inode)
        return -ENOENT;
    snprintf(path, sizeof(path), "/proc/%d/map_files/%lx-%lx", tid, mapping->start, mapping->end);

    int fd = open(path, O_PATH | O_CLOEXEC);

    if (fd >= 0)
        return fd;

    /* map_files needs more privilege than the path does, and a mapping may have been split. */
    fd = process_find_path(tid, mapping->path);
    if (fd >= 0 && (fstat(fd, &status) || status.st_ino != mapping->inode)) {
        close(fd);
        return -ESTALE;
    }
    return fd;
}

int reopen_regular_file(int found)
{
    char path[PROC_PATH_SIZE];
    struct stat status;
    int fd = -EINVAL;

    if (found < 0)
        return found;
    if (!fstat(found, &status) && S_ISREG(status.st_mode)) {
        snprintf(path, sizeof(path), "/proc/self/fd/%d", found);
        /* Without O_NONBLOCK, a lease on the file would make this wait. */
        fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
        fd = fd < 0 ? -errno : fd;
    }
    close(found);
    return fd;
}
