#include "target/mounts.h"

#include "target/process.h"

#include <sys/stat.h>
#include <sys/sysmacros.h>

/* The kernel writes a space as \040. */
static char *unescape(char *text)
{
    char *to = text;

    for (const char *from = text; *from; to++) {
        bool is_escape = *from == '\\' && strspn(from + 1, "01234567") >= 3;

        *to = (char)(is_escape ? (from[1] - '0') << 6 | (from[2] - '0') << 3 | (from[3] - '0')
                               : *from);
        from += is_escape ? 4 : 1;
    }
    *to = '\0';
    return text;
}

/* id parent major:minor root point ... options */
struct mounts process_mounts(pid_t pid)
{
    struct buffer text = {0};

    process_read_entry(&text, pid, "mountinfo");

    struct mounts mounts = {.text = buffer_text(&text)};

    for (char *rest = mounts.text, *line; (line = strsep(&rest, "\n"));) {
        char *fields[5], *minor;

        for (size_t i = 0; i < COUNT_OF(fields); i++)
            fields[i] = strsep(&line, " ");
        if (!line || !strrchr(line, ' '))
            continue;

        unsigned major = strtoul(fields[2], &minor, 10);

        array_push(&mounts.all, {makedev(major, strtoul(minor + 1, NULL, 10)), unescape(fields[3]),
                                 unescape(fields[4]), strrchr(line, ' ') + 1});
    }
    return mounts;
}

void mounts_free(struct mounts *mounts)
{
    array_free(&mounts->all);
    free(mounts->text);
}

u64 process_mount_namespace(pid_t pid)
{
    char path[PROC_PATH_SIZE];
    struct stat status;

    /* A main thread that has exited is in no namespace, so another thread is asked. */
    if (stat(proc_path(path, pid, "ns/mnt"), &status) &&
        stat(proc_path(path, process_live_thread(pid), "ns/mnt"), &status))
        return 0;
    return status.st_ino;
}
