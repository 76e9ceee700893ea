#include "profile/paths.h"

#include "base/text.h"

const char *path_in_library(const char *path)
{
    static const char *const roots[] = {"site-packages/", "dist-packages/", "node_modules/",
                                        "vendor/"};
    const char *inside = path;

    for (const char *at = path, *end; (end = strchr(at, '/')); at = end + 1) {
        const char *point = memchr(at, '.', end - at);

        for (size_t i = 0; i < COUNT_OF(roots); i++)
            inside = text_starts_with(at, roots[i]) ? end + 1 : inside;
        /* A standard library lies in lib/NAME3.11. */
        if (at - path >= 5 && text_starts_with(at - 5, "/lib/") && point && point > at &&
            strspn(point - 1, "0123456789.") >= 3)
            inside = end + 1;
    }
    return inside;
}

size_t path_common_end(const char *a, const char *b)
{
    size_t a_length = strlen(a), b_length = strlen(b), whole = 0;

    for (size_t same = 1; same <= MIN(a_length, b_length); same++) {
        const char *in_a = a + a_length - same, *in_b = b + b_length - same;

        if (*in_a != *in_b)
            break;
        if ((in_a == a || in_a[-1] == '/') && (in_b == b || in_b[-1] == '/'))
            whole = same;
    }
    return whole;
}

/* Whether the file `inner` lies below the folder of the file `outer`. The root does not count. */
static bool path_is_below(const char *inner, const char *outer)
{
    size_t folder = text_base_name(outer) - outer;

    return folder > 1 && strncmp(inner, outer, folder) == 0 && strchr(inner + folder, '/');
}

static u32 same_file(const struct profile *profile, u32 file)
{
    return file < profile->same_files.count ? profile->same_files.items[file] : file;
}

const char *profile_short_path(const struct profile *profile, u32 file)
{
    const char *path = profile_string(profile, file), *shown = path_in_library(path);
    bool is_in_library = shown != path;

    if (!is_in_library && *path == '/')
        shown = text_base_name(path);
    for (u32 id = 0; id < table_count(&profile->functions); id++) {
        const struct profile_function *function = profile_function(profile, id);
        const char *other = profile_string(profile, function->file);

        if (function->kind != FUNCTION_SCRIPT ||
            same_file(profile, function->file) == same_file(profile, file))
            continue;
        if (!is_in_library && path_is_below(path, other))
            shown = MIN(shown, path + (text_base_name(other) - other));

        const char *common = path + strlen(path) - path_common_end(path, other);

        if (*common && common <= shown) {
            const char *slash = common > path ? memrchr(path, '/', common - path - 1) : NULL;

            shown = slash ? slash + 1 : path;
        }
    }
    return shown;
}
