#include "base/invoker.h"

#include <errno.h>
#include <grp.h>
#include <limits.h>
#include <pwd.h>
#include <stdlib.h>
#include <sys/fsuid.h>
#include <sys/syscall.h>
#include <unistd.h>

static gid_t invoker_groups[NGROUPS_MAX];
static gid_t own_groups[NGROUPS_MAX];
static int own_group_count = -1; /* while no rights are borrowed */

static bool read_id(const char *variable, unsigned *id)
{
    const char *text = getenv(variable);
    char *end;

    if (!text || !*text)
        return false;

    unsigned long value = strtoul(text, &end, 10);

    *id = value;
    return !*end && value < (uid_t)-1;
}

bool invoker_find(uid_t *uid, gid_t *gid)
{
    return getuid() == 0 && read_id("SUDO_UID", uid) && read_id("SUDO_GID", gid) && *uid != 0;
}

uid_t invoker_or_self(void)
{
    uid_t uid;
    gid_t gid;

    return invoker_find(&uid, &gid) ? uid : geteuid();
}

static int list_groups(uid_t uid, gid_t gid)
{
    const struct passwd *user = getpwuid(uid);
    int count = NGROUPS_MAX;

    return user && getgrouplist(user->pw_name, gid, invoker_groups, &count) > 0 ? count : 0;
}

/* libc's setgroups() would change every thread. */
static int take_groups(uid_t uid, gid_t gid)
{
    static int count = -1;

    if (count < 0)
        count = list_groups(uid, gid);
    return syscall(SYS_setgroups, count, invoker_groups) ? -errno : 0;
}

int invoker_become(void)
{
    uid_t uid;
    gid_t gid;

    if (invoker_find(&uid, &gid) &&
        (take_groups(uid, gid) || setresgid(gid, gid, gid) || setresuid(uid, uid, uid)))
        return -errno;
    return 0;
}

int invoker_borrow_rights(void)
{
    uid_t uid;
    gid_t gid;

    if (!invoker_find(&uid, &gid))
        return 0;
    own_group_count = getgroups(NGROUPS_MAX, own_groups);

    int error = take_groups(uid, gid);

    setfsgid(gid);
    setfsuid(uid);
    /* These two report no failure, only the id that was in force. */
    return error ?: (gid_t)setfsgid(-1) == gid && (uid_t)setfsuid(-1) == uid ? 0 : -EPERM;
}

void invoker_return_rights(void)
{
    if (own_group_count < 0)
        return;
    setfsuid(geteuid());
    setfsgid(getegid());
    syscall(SYS_setgroups, own_group_count, own_groups);
    own_group_count = -1;
}
