/* The flags that say which processes to record. */
#include "cli/flags.h"

#include "base/log.h"
#include "base/units.h"

#include <limits.h>

#define WHITE_SPACE " \t\r\n"

bool target_flags_choose(struct options *options, enum target_kind kind)
{
    if (options->run.target_kind && options->run.target_kind != kind) {
        log_error("there are two targets of different kinds; give one of -p PID, -n NAME, -c NAME, "
                  "--pod NAME, --cgroup PATH, --all and `-- COMMAND`");
        return false;
    }
    options->run.target_kind = kind;
    return true;
}

static bool add_pid(struct options *options, const char *word)
{
    u64 pid;

    if (!units_parse_count(word, &pid) || !pid || pid > INT_MAX) {
        log_error("'%s' is not a pid; give -p a number, as `pgrep NAME` prints", word);
        return false;
    }
    array_for_each (known, &options->run.pids)
        if (*known == (pid_t)pid)
            return true;
    array_push(&options->run.pids, (pid_t)pid);
    return true;
}

/* pgrep puts newlines between pids, and pidof spaces. */
bool parse_pid(struct options *options, const char *value)
{
    SCOPED char *copy = alloc_text(value);
    char *rest = NULL;
    const char *word = strtok_r(copy, WHITE_SPACE, &rest) ?: "";

    for (; word; word = strtok_r(NULL, WHITE_SPACE, &rest))
        if (!add_pid(options, word))
            return false;
    return target_flags_choose(options, TARGET_PIDS);
}

static bool add_name(struct options *options, enum target_kind kind, const char *flag,
                     const char *value)
{
    struct words *names = &options->run.target_names;

    if (!*value || names->all.count == MAX_TARGET_NAMES) {
        if (*value)
            log_error("%s is given more than %d times; use --all, with --filter", flag,
                      MAX_TARGET_NAMES);
        else
            log_error("%s takes a name; give it one that is not empty", flag);
        return false;
    }
    array_push(&names->all, value);
    return target_flags_choose(options, kind);
}

bool parse_container(struct options *options, const char *value)
{
    return add_name(options, TARGET_CONTAINERS, "--container", value);
}

bool parse_cgroup(struct options *options, const char *value)
{
    return add_name(options, TARGET_CGROUPS, "--cgroup", value);
}

bool parse_pod(struct options *options, const char *value)
{
    const char *slash = strchr(value, '/');

    if (!slash || (slash > value && slash[1] && !strchr(slash + 1, '/')))
        return add_name(options, TARGET_PODS, "--pod", value);
    log_error("'%s' is not a pod's name; give --pod NAME or NAMESPACE/NAME", value);
    return false;
}

bool parse_name(struct options *options, const char *value)
{
    if (strlen(value) >= MEMBER_NAME_SIZE)
        log_error("'%s' is longer than %d bytes; give -n the command name that `ps -e` shows",
                  value, MEMBER_NAME_SIZE - 1);
    else if (*value == '/' || (*value == '.' && strchr(value, '/')))
        log_error("'%s' is a path; give -n only the name of the program", value);
    else
        return add_name(options, TARGET_NAMES, "--name", value);
    return false;
}

bool parse_all(struct options *options, const char *value)
{
    (void)value;
    return target_flags_choose(options, TARGET_MACHINE);
}
