/* sudo gives the tracer a PATH of its own and drops most other variables. What its user had is
 * still there, as the environment that the sudo process was started with. */
#include "target/environment.h"

#include "base/invoker.h"
#include "base/text.h"
#include "target/process.h"

#include <pwd.h>
#include <sys/stat.h>
#include <unistd.h>

#define MAX_ANCESTORS 64

/* Each buffer holds strings one after another, as /proc gives them. */
struct sudo_call {
    struct buffer before; /* the user's environment */
    struct buffer after;  /* what sudo's child has, which is the tracer or an ancestor */
    struct buffer arguments;
};

static bool has_name(const char *entry, const char *name, size_t length)
{
    return strncmp(entry, name, length) == 0 && entry[length] == '=';
}

/* `name` may be followed by '=' and a value. */
static char **find(const struct environment *environment, const char *name)
{
    array_for_each (entry, &environment->entries)
        if (has_name(*entry, name, strcspn(name, "=")))
            return entry;
    return NULL;
}

const char *environment_get(const struct environment *environment, const char *name)
{
    char **entry = find(environment, name);

    return entry ? strchr(*entry, '=') + 1 : NULL;
}

void environment_set(struct environment *environment, const char *entry)
{
    char **old = find(environment, entry);

    if (old) {
        free(*old);
        *old = alloc_text(entry);
        return;
    }
    array_push(&environment->entries, alloc_text(entry));
    array_push(&environment->entries, NULL);
    environment->entries.count--;
}

void environment_free(struct environment *environment)
{
    array_for_each (entry, &environment->entries)
        free(*entry);
    array_free(&environment->entries);
}

static bool holds(const struct buffer *strings, const char *wanted)
{
    for (EACH_STRING(text, strings))
        if (strcmp(text, wanted) == 0)
            return true;
    return false;
}

static void read_strings(struct buffer *strings, pid_t pid, const char *entry)
{
    strings->size = 0;
    process_read_entry(strings, pid, entry);
    buffer_text(strings);
}

static bool is_setuid_root(pid_t pid)
{
    char path[PROC_PATH_SIZE];
    struct stat program;

    return !stat(proc_path(path, pid, "exe"), &program) && (program.st_mode & S_ISUID) &&
           !program.st_uid;
}

/* sudo is the nearest ancestor that did not start with this SUDO_UID, if it is still there. */
static bool find_sudo(struct sudo_call *call)
{
    SCOPED char *mark = alloc_printf("SUDO_UID=%s", getenv("SUDO_UID"));
    pid_t child = getpid(), pid = getppid();

    for (int depth = 0; pid && depth < MAX_ANCESTORS; depth++) {
        read_strings(&call->before, pid, "environ");
        if (!holds(&call->before, mark))
            break;
        child = pid;
        pid = process_parent(pid);
    }

    bool is_found = pid && is_setuid_root(pid) && !holds(&call->before, mark);

    read_strings(&call->after, child, "environ");
    read_strings(&call->arguments, pid, "cmdline");
    return is_found;
}

static bool describes_root(const char *entry)
{
    static const char *const starts[] = {"SUDO_", "HOME=", "USER=", "LOGNAME=", "MAIL=", "SHELL="};

    for (size_t i = 0; i < COUNT_OF(starts); i++)
        if (text_starts_with(entry, starts[i]))
            return true;
    return false;
}

/* As in `sudo NAME=VALUE tracer`, or in a shell that sudo has started. */
static bool was_set_on_purpose(const struct sudo_call *call, const char *entry)
{
    return !holds(&call->after, entry) ||
           memmem(call->arguments.data, call->arguments.size, entry, strlen(entry));
}

static void set_identity(struct environment *environment, uid_t uid)
{
    const struct passwd *user = getpwuid(uid);
    const char *names[] = {"HOME", "USER", "LOGNAME"};

    for (size_t i = 0; user && i < COUNT_OF(names); i++) {
        SCOPED char *entry = alloc_printf("%s=%s", names[i], i ? user->pw_name : user->pw_dir);

        if (!find(environment, entry))
            environment_set(environment, entry);
    }
}

struct environment environment_for_command(void)
{
    struct environment environment = {0};
    struct sudo_call call = {0};
    uid_t uid;
    gid_t gid;
    bool is_under_sudo = invoker_find(&uid, &gid), has_call = is_under_sudo && find_sudo(&call);

    array_push(&environment.entries, NULL);
    environment.entries.count = 0;
    for (EACH_STRING(entry, &call.before))
        if (has_call && strchr(entry, '='))
            environment_set(&environment, entry);
    for (char **entry = environ; *entry; entry++)
        if (!(is_under_sudo && describes_root(*entry)) &&
            (!find(&environment, *entry) || (has_call && was_set_on_purpose(&call, *entry))))
            environment_set(&environment, *entry);
    if (is_under_sudo)
        set_identity(&environment, uid);
    buffer_free(&call.before);
    buffer_free(&call.after);
    buffer_free(&call.arguments);
    return environment;
}
