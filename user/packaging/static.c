/* Linked into the static build only. */
#include <nss.h>

/* Any other source of users is a shared library, made for the server's glibc and not for ours. */
static __attribute__((constructor)) void find_users_in_files_only(void)
{
    __nss_configure_lookup("passwd", "files");
    __nss_configure_lookup("group", "files");
    __nss_configure_lookup("initgroups", "files");
}
