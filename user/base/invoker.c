#include "base/invoker.h"

#include <errno.h>
#include <grp.h>
#include <pwd.h>
#include <stdlib.h>
#include <unistd.h>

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

int invoker_become(void)
{
    uid_t uid;
    gid_t gid;

    if (!invoker_find(&uid, &gid))
        return 0;

    const struct passwd *user = getpwuid(uid);

    if (user) {
        setenv("HOME", user->pw_dir, 1);
        setenv("USER", user->pw_name, 1);
        setenv("LOGNAME", user->pw_name, 1);
    }
    if ((user ? initgroups(user->pw_name, gid) : setgroups(0, NULL)) || setresgid(gid, gid, gid) ||
        setresuid(uid, uid, uid))
        return -errno;
    return 0;
}
