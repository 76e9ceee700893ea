#include "binary/split_dwarf.h"

#include "base/alloc.h"
#include "base/invoker.h"

#include <dwarf.h>
#include <grp.h>
#include <pwd.h>
#include <string.h>
#include <sys/stat.h>

/* Debian gives each user a group of the same name, and may let that group write. */
static bool others_can_write(const struct stat *status)
{
    if ((status->st_mode & (S_IWGRP | S_IWOTH)) != S_IWGRP)
        return status->st_mode & S_IWOTH;

    const struct passwd *owner = getpwuid(status->st_uid);
    const struct group *group = getgrgid(status->st_gid);

    return !owner || !group || strcmp(owner->pw_name, group->gr_name) != 0;
}

/* libdw opens the path that the target's file names, as root and with no check. So nobody but root
 * and the invoker may be able to turn it into a device or a pipe. */
static bool is_trusted_file(char *path)
{
    struct stat status;

    for (char *slash = path; slash;) {
        slash = strchr(slash + 1, '/');
        if (slash)
            *slash = '\0';
        if (lstat(path, &status) || (status.st_uid && status.st_uid != invoker_or_self()) ||
            (slash ? !S_ISDIR(status.st_mode) : !S_ISREG(status.st_mode)) ||
            (slash && !(status.st_mode & S_ISVTX) && others_can_write(&status)))
            return false;
        if (slash)
            *slash = '/';
    }
    return true;
}

static const char *text_of(Dwarf_Die *unit, unsigned name)
{
    Dwarf_Attribute attribute;

    return dwarf_formstring(dwarf_attr(unit, name, &attribute));
}

Dwarf_Die split_dwarf_unit(Dwarf_Die *unit)
{
    const char *name = text_of(unit, DW_AT_dwo_name) ?: text_of(unit, DW_AT_GNU_dwo_name);
    const char *folder = text_of(unit, DW_AT_comp_dir);
    Dwarf_Die split = {0};

    if (!name || (*name != '/' && (!folder || *folder != '/')))
        return *unit;

    SCOPED char *path = *name == '/' ? alloc_text(name) : alloc_printf("%s/%s", folder, name);

    if (is_trusted_file(path))
        dwarf_cu_info(unit->cu, NULL, NULL, NULL, &split, NULL, NULL, NULL);
    return split.addr ? split : *unit;
}
