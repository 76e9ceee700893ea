#include "output/output.h"

#include "base/invoker.h"
#include "base/log.h"
#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

static bool is_standard_output(const struct output *output)
{
    return strcmp(output->path, "-") == 0;
}

/* A pipe or a device is written to, not replaced. */
static bool is_stream(const char *path)
{
    struct stat status;

    return text_starts_with(path, "/dev/fd/") || strcmp(path, "/dev/stdout") == 0 ||
           (!lstat(path, &status) && (S_ISFIFO(status.st_mode) || S_ISCHR(status.st_mode)));
}

bool output_is_stream(const struct output *output)
{
    return is_standard_output(output) || is_stream(output->path);
}

static int write_all(int fd, const struct buffer *content)
{
    for (size_t done = 0; done < content->size;) {
        ssize_t size = write(fd, content->data + done, content->size - done);

        if (size < 0 && errno != EINTR)
            return -errno;
        done += MAX(size, 0);
    }
    return 0;
}

static int write_stream(const char *path, const struct buffer *content)
{
    int fd = open(path, O_WRONLY | O_APPEND | O_CLOEXEC);

    if (fd < 0)
        return -errno;

    int error = write_all(fd, content);

    close(fd);
    return error;
}

static int hand_over(int fd, const char *path)
{
    mode_t mask = umask(0);
    struct stat old;
    uid_t uid;
    gid_t gid;

    umask(mask);
    /* Some file systems have no owners or modes. The profile matters more. */
    fchmod(fd, !lstat(path, &old) && S_ISREG(old.st_mode) ? old.st_mode & 0666 : 0666 & ~mask);
    if (invoker_find(&uid, &gid) && fchown(fd, uid, gid))
        log_warning("cannot give %s to user %u: %s", path, uid, strerror(errno));
    return fsync(fd) && errno != EINVAL ? -errno : 0;
}

static char *temporary_name(const char *path)
{
    return alloc_printf("%.*s.tracer-XXXXXX", (int)(text_base_name(path) - path), path);
}

/* Writes a file beside `path`, and if `keep` moves it there. */
static int write_beside(const char *path, const struct buffer *content, bool keep)
{
    char *temporary = temporary_name(path);
    int fd = mkostemp(temporary, O_CLOEXEC);
    int error = fd < 0 ? -errno : write_all(fd, content);

    if (!error && keep)
        error = hand_over(fd, path);
    if (!error && keep && rename(temporary, path))
        error = -errno;
    if (fd >= 0) {
        close(fd);
        if (error || !keep)
            unlink(temporary);
    }
    free(temporary);
    return error;
}

/* Returns a descriptor of a new, empty file at `path`, or -1. */
static int open_beside(const char *path)
{
    char *temporary = temporary_name(path);
    int fd = mkostemp(temporary, O_CLOEXEC);

    if (fd >= 0 && (hand_over(fd, path) || rename(temporary, path))) {
        int error = errno;

        close(fd);
        unlink(temporary);
        errno = error;
        fd = -1;
    }
    free(temporary);
    return fd;
}

static int report(const struct output *output, int error)
{
    const char *remedy = "choose another place with -o";

    if (error == -ENOENT)
        remedy = "create its folder, or choose another place with -o";
    else if (error == -ENOSPC || error == -EDQUOT)
        remedy = "free some space, or choose another place with -o";
    if (error)
        log_error("cannot write %s: %s; %s",
                  is_standard_output(output) ? "to standard output" : output->path,
                  strerror(-error), remedy);
    return error;
}

int output_check(const struct output *output)
{
    struct buffer probe = {.data = "\n", .size = 1};
    struct stat status;

    if (is_standard_output(output)) {
        if (!output->format->is_binary || !isatty(STDOUT_FILENO))
            return 0;
        log_error("%s is binary, and standard output is a terminal; redirect it, or use -o FILE",
                  output->format->name);
        return -EINVAL;
    }
    if (is_stream(output->path))
        return report(output, access(output->path, W_OK) ? -errno : 0);
    if (strlen(text_base_name(output->path)) > NAME_MAX)
        return report(output, -ENAMETOOLONG);
    if (!stat(output->path, &status) && S_ISDIR(status.st_mode))
        return report(output, -EISDIR);
    return report(output, write_beside(output->path, &probe, false));
}

int output_write(const struct output *output, const struct profile *profile,
                 const struct grouping *grouping)
{
    struct buffer content = {0};
    int error = output->format->encode(profile, grouping, &content);

    if (!error && is_standard_output(output))
        error = write_all(STDOUT_FILENO, &content);
    else if (!error && is_stream(output->path))
        error = write_stream(output->path, &content);
    else if (!error)
        error = write_beside(output->path, &content, true);
    buffer_free(&content);
    return report(output, error);
}

FILE *output_open_growing(const char *path, const char *flag)
{
    if (strcmp(path, "-") == 0)
        return stdout;

    /* A link that someone else left there must not lead root's writing elsewhere. */
    bool is_file = !is_stream(path);
    int fd = is_file ? open_beside(path) : open(path, O_WRONLY | O_APPEND | O_CLOEXEC);
    FILE *file = fd < 0 ? NULL : fdopen(fd, "w");

    if (!file)
        log_error("cannot write %s: %s; choose another place with %s", path, strerror(errno), flag);
    return file;
}
