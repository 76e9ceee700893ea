/* Linked into the static build only. */
#include <elfutils/version.h>
#include <nss.h>
#include <search.h>
#include <stdlib.h>

/* Any other source of users is a shared library, made for the server's glibc and not for ours. */
static __attribute__((constructor)) void find_users_in_files_only(void)
{
    __nss_configure_lookup("passwd", "files");
    __nss_configure_lookup("group", "files");
    __nss_configure_lookup("initgroups", "files");
}

/* The archives of elfutils 0.192, as in Debian 13, lack a member that they call: wrappers of
 * <search.h> for a structure that starts with the tree's root. They are weak, to yield to a mended
 * archive. */
#if _ELFUTILS_VERSION == 192
#define LOOKUP(name)                                                                               \
    __attribute__((weak)) void *eu_##name(const void *key, void **root, comparison_fn_t order)     \
    {                                                                                              \
        return name(key, root, order);                                                             \
    }
LOOKUP(tsearch)
LOOKUP(tfind)
LOOKUP(tdelete)

__attribute__((weak)) void eu_search_tree_init(void **root)
{
    *root = NULL;
}

__attribute__((weak)) void eu_tdestroy(void **root, void (*release)(void *))
{
    tdestroy(*root, release);
    eu_search_tree_init(root);
}

void eu_search_tree_fini(void **root, void (*release)(void *))
    __attribute__((weak, alias("eu_tdestroy")));
#endif
