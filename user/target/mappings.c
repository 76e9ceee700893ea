#include "target/mappings.h"

#include "base/log.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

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

/* Code that was moved to huge pages lies between two mappings of its file, and gets that file back
 * here. mapping_fills_a_hole() does the same in BPF. */
static void fill_hole(const struct mapping *before, struct mapping *code,
                      const struct mapping *after)
{
    if (!before->inode || before->inode == code->inode || before->inode != after->inode ||
        before->device != after->device || before->end != code->start ||
        code->end != after->start || after->offset - before->offset != after->start - before->start)
        return;
    free(code->path);
    *code = (struct mapping){code->start,
                             code->end,
                             before->offset + before->end - before->start,
                             before->device,
                             before->inode,
                             alloc_text(before->path),
                             before->is_main_program,
                             .is_moved = true};
}

int process_read_mappings(pid_t tid, struct mappings *mappings)
{
    char path[PROC_PATH_SIZE], program[PATH_MAX] = "";
    SCOPED struct buffer maps = {0};
    int error = process_read_entry(&maps, tid, "maps");
    char *rest = buffer_text(&maps);
    struct mapping last = {0}, before_last = {0};
    bool last_is_code = false;

    *mappings = (struct mappings){0};
    if (readlink(proc_path(path, tid, "exe"), program, sizeof(program) - 1) < 0 && !error)
        error = -errno;
    for (char *line; !error && (line = strsep(&rest, "\n"));) {
        struct mapping mapping = {0};
        const char *permissions = mapping_parse(line, &mapping);

        if (!permissions)
            continue;
        mapping.is_main_program = strcmp(mapping.path, program) == 0;
        proc_trim_deleted(mapping.path);
        mapping.is_shared = permissions[3] == 's';
        if (mapping.is_shared) /* generated code, as find_code() has it */
            mapping.inode = 0;
        if (last_is_code)
            fill_hole(&before_last, &mappings->code.items[mappings->code.count - 1], &mapping);
        before_last = last;
        last = mapping;
        last_is_code = permissions[2] == 'x';
        if (last_is_code) {
            mapping.path = alloc_text(mapping.path);
            array_push(&mappings->code, mapping);
        }
    }
    return error;
}

bool process_own_mapping(u64 address, struct mapping *mapping)
{
    SCOPED struct buffer maps = {0};
    bool is_found = false;

    buffer_read_file(&maps, "/proc/self/maps");
    for (char *rest = buffer_text(&maps), *line; !is_found && (line = strsep(&rest, "\n"));) {
        mapping_parse(line, mapping);
        is_found = address >= mapping->start && address < mapping->end;
    }
    mapping->path = NULL;
    return is_found;
}

void mappings_free(struct mappings *mappings)
{
    array_for_each (mapping, &mappings->code)
        free(mapping->path);
    array_free(&mappings->code);
}

bool process_paths_are_forbidden(void)
{
    return syscall(SYS_openat2, AT_FDCWD, "/", NULL, 0) < 0 && errno != EINVAL;
}

static void report_forbidden_lookup(void)
{
    static bool was_reported;

    if (!was_reported && (was_reported = process_paths_are_forbidden()))
        log_warning("%s", FORBIDDEN_PATHS);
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
    if (result == -ENOSYS || result == -EPERM)
        report_forbidden_lookup();
    return result;
}

static const char *mapped_file_path(char path[PROC_PATH_SIZE], pid_t tid,
                                    const struct mapping *mapping)
{
    snprintf(path, PROC_PATH_SIZE, "/proc/%d/map_files/%lx-%lx", tid, mapping->start, mapping->end);
    return path;
}

bool process_still_maps(pid_t tid, const struct mapping *mapping)
{
    char path[PROC_PATH_SIZE];
    struct stat status;

    return !stat(mapped_file_path(path, tid, mapping), &status) && status.st_ino == mapping->inode;
}

int process_find_mapped_file(pid_t tid, const struct mapping *mapping)
{
    char path[PROC_PATH_SIZE];
    struct stat status;

    if (!mapping->inode)
        return -ENOENT;

    int fd =
        mapping->is_moved ? -1 : open(mapped_file_path(path, tid, mapping), O_PATH | O_CLOEXEC);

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
