#include "output/sink.h"

#include "base/alloc.h"
#include "base/invoker.h"
#include "base/log.h"
#include "base/signals.h"
#include "base/text.h"
#include "base/units.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#define READER_POLL_MS 20
#define LAST_PATIENCE_MS 400 /* with a stream, once a signal asks to end */

#define KEPT_SHARE_OF_DISK 20
#define MOST_KEPT_OF_DISK (256ULL << 20)

/* Codes that no call here returns otherwise. */
#define FOREIGN_FILE (-EBADE)
#define NO_READER (-ECANCELED)

/* The tracer's own descriptor that the path stands for, or -1. */
static int descriptor_of(const char *path)
{
    static const char *const folders[] = {"/dev/fd/", "/proc/self/fd/"};
    u64 fd;

    if (strcmp(path, "-") == 0 || strcmp(path, "/dev/stdout") == 0)
        return STDOUT_FILENO;
    if (strcmp(path, "/dev/stderr") == 0)
        return STDERR_FILENO;
    for (size_t i = 0; i < COUNT_OF(folders); i++)
        if (text_starts_with(path, folders[i]) &&
            units_parse_count(path + strlen(folders[i]), &fd) && fd <= INT_MAX)
            return (int)fd;
    return -1;
}

bool sink_is_standard_output(const char *path)
{
    return descriptor_of(path) == STDOUT_FILENO;
}

static bool is_pipe_or_device(const struct stat *status)
{
    return S_ISFIFO(status->st_mode) || S_ISCHR(status->st_mode);
}

bool sink_is_stream(const char *path)
{
    struct stat status;

    return descriptor_of(path) >= 0 || (!lstat(path, &status) && is_pipe_or_device(&status));
}

static bool is_trusted(const struct stat *status)
{
    return !status->st_uid || status->st_uid == invoker_or_self();
}

/* A pipe that polls writable takes PIPE_BUF bytes without blocking. */
static int write_all(int fd, const char *data, size_t size)
{
    struct stat status;
    size_t most = !fstat(fd, &status) && S_ISREG(status.st_mode) ? size : PIPE_BUF;

    for (size_t done = 0; done < size;) {
        if (!signals_wait(fd, POLLOUT, -1) &&
            !poll(&(struct pollfd){fd, POLLOUT, 0}, 1, LAST_PATIENCE_MS))
            return NO_READER;

        ssize_t written = write(fd, data + done, MIN(size - done, most));

        if (written < 0 && errno != EINTR && errno != EAGAIN)
            return -errno;
        done += MAX(written, 0);
    }
    return 0;
}

/* What was opened is checked, as the path may have changed since it was looked at. */
static int try_to_open_stream(const char *path)
{
    struct stat status;

    if (!lstat(path, &status) && !is_trusted(&status))
        return FOREIGN_FILE;

    int fd = open(path, O_WRONLY | O_APPEND | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY);

    if (fd < 0)
        return errno == ENXIO && S_ISFIFO(status.st_mode) ? NO_READER : -errno;
    if (!fstat(fd, &status) && is_pipe_or_device(&status) && is_trusted(&status))
        return fd;
    close(fd);
    return FOREIGN_FILE;
}

static int open_stream(const char *path)
{
    if (descriptor_of(path) >= 0) {
        int copy = fcntl(descriptor_of(path), F_DUPFD_CLOEXEC, 0);

        return copy < 0 ? -errno : copy;
    }

    int fd = try_to_open_stream(path);

    if (fd == NO_READER)
        log_info("waiting for a reader of %s", path);
    for (int patience_ms = LAST_PATIENCE_MS; fd == NO_READER && patience_ms > 0;) {
        poll(NULL, 0, READER_POLL_MS);
        patience_ms -= signals_ask_to_end() ? READER_POLL_MS : 0;
        fd = try_to_open_stream(path);
    }
    return fd;
}

static char *folder_of(const char *path)
{
    return alloc_printf("%.*s.", (int)(text_base_name(path) - path), path);
}

/* Only the user's own file passes on its mode. Some file systems have no modes. */
static int put_in_place(int fd, const char *temporary, const char *path)
{
    mode_t mask = umask(0);
    struct stat old;
    bool is_own = !lstat(path, &old) && S_ISREG(old.st_mode) && old.st_uid == invoker_or_self();

    umask(mask);
    fchmod(fd, is_own ? old.st_mode & 0666 : 0666 & ~mask);
    return (fsync(fd) && errno != EINVAL) || rename(temporary, path) ? -errno : 0;
}

/* Writes a new file beside `path`, and if `keeps` moves it there. Returns its descriptor. */
static int write_beside(const char *path, const struct buffer *content, bool keeps)
{
    SCOPED char *temporary =
        alloc_printf("%.*s.tracer-XXXXXX", (int)(text_base_name(path) - path), path);
    int fd = mkostemp(temporary, O_CLOEXEC);
    int error = fd < 0 ? -errno : write_all(fd, content->data, content->size);

    if (!error && keeps)
        error = put_in_place(fd, temporary, path);
    if (fd >= 0 && (error || !keeps))
        unlink(temporary);
    if (fd >= 0 && error)
        close(fd);
    return error ?: fd;
}

/* Takes a result of the functions above, and returns 0 or its error. */
static int close_result(int result)
{
    if (result >= 0)
        close(result);
    return MIN(result, 0);
}

static int report(const char *path, int error, const char *flag)
{
    const char *cause = error == FOREIGN_FILE ? "it belongs to another user"
                        : error == NO_READER  ? "nothing read it before the signal to end"
                                              : strerror(-error);
    const char *remedy = "";

    if (error == -ENOENT)
        remedy = "create its folder, or ";
    else if (error == -ENOSPC || error == -EDQUOT)
        remedy = "free some space, or ";
    else if (error == -EACCES && invoker_or_self() != geteuid())
        remedy = "under sudo the tracer writes as the user who ran sudo, so run it through "
                 "`env -u SUDO_UID` to write as root, or ";
    if (error < 0)
        log_error("cannot write %s: %s; %schoose another place with %s",
                  strcmp(path, "-") ? path : "to standard output", cause, remedy, flag);
    return error;
}

/* In a folder such as /tmp, only a file's owner may replace it. */
static bool is_protected(const char *path, const struct stat *file)
{
    SCOPED char *folder = folder_of(path);
    uid_t user = invoker_or_self();
    struct stat status;

    return !stat(folder, &status) && (status.st_mode & S_ISVTX) && user && user != status.st_uid &&
           user != file->st_uid;
}

static int check(const char *path)
{
    struct stat status;

    if (descriptor_of(path) >= 0) {
        int mode = fcntl(descriptor_of(path), F_GETFL) & O_ACCMODE;

        return mode == O_WRONLY || mode == O_RDWR ? 0 : -EBADF;
    }
    if (strlen(text_base_name(path)) > NAME_MAX)
        return -ENAMETOOLONG;
    if (!stat(path, &status) && S_ISDIR(status.st_mode))
        return -EISDIR;

    bool exists = !lstat(path, &status);

    if (exists && is_pipe_or_device(&status) && !is_trusted(&status))
        return FOREIGN_FILE;
    if (exists && is_pipe_or_device(&status))
        return faccessat(AT_FDCWD, path, W_OK, AT_EACCESS) ? -errno : 0;
    if (exists && is_protected(path, &status))
        return FOREIGN_FILE;
    return close_result(write_beside(path, &(struct buffer){.data = "\n", .size = 1}, false));
}

int sink_check(const char *path)
{
    int error = invoker_borrow_rights() ?: check(path);

    invoker_return_rights();
    return report(path, error, "-o");
}

static int write_stream(const char *path, const struct buffer *content)
{
    int fd = open_stream(path);
    int error = fd < 0 ? fd : write_all(fd, content->data, content->size);

    close_result(fd);
    return error;
}

int sink_write(const char *path, const struct buffer *content)
{
    int error = invoker_borrow_rights()
                    ?: sink_is_stream(path) ? write_stream(path, content)
                                            : close_result(write_beside(path, content, true));

    invoker_return_rights();
    return report(path, error, "-o");
}

int sink_open_growing(const char *path, const char *flag)
{
    int fd = invoker_borrow_rights()
                 ?: sink_is_stream(path) ? open_stream(path)
                                         : write_beside(path, &(struct buffer){0}, true);

    invoker_return_rights();
    return report(path, fd, flag);
}

static ssize_t write_to_cookie(void *fd, const char *data, size_t size)
{
    errno = -write_all(*(int *)fd, data, size);
    return errno ? 0 : (ssize_t)size;
}

static int close_cookie(void *fd)
{
    close(*(int *)fd);
    free(fd);
    return 0;
}

FILE *sink_as_file(int fd)
{
    return fopencookie(alloc_copy(&fd, sizeof(fd)), "w",
                       (cookie_io_functions_t){.write = write_to_cookie, .close = close_cookie});
}

bool sink_has_room(const char *path, u64 size, u64 *kept)
{
    SCOPED char *folder = folder_of(path);
    struct statvfs disk;
    bool is_known = !sink_is_stream(path) && !statvfs(folder, &disk) && disk.f_blocks;

    if (!is_known)
        return true;
    *kept = MIN((u64)disk.f_blocks * disk.f_frsize / KEPT_SHARE_OF_DISK, MOST_KEPT_OF_DISK);
    /* Many small files can use up the inodes first. */
    return (u64)disk.f_bavail * disk.f_frsize >= *kept + size &&
           disk.f_favail >= MIN(disk.f_files / KEPT_SHARE_OF_DISK, MOST_KEPT_OF_DISK / 4096);
}

int sink_remove(const char *path)
{
    int error = invoker_borrow_rights() ?: unlink(path) && errno != ENOENT ? -errno : 0;

    invoker_return_rights();
    return error;
}
