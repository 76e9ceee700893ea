#include "run/missing_names.h"

#include "base/log.h"
#include "base/text.h"
#include "binary/elf_file.h"

#include <glob.h>

#define LEAST_PERCENT 10
#define LEAST_TICKS 20
#define PACKAGE_LISTS "/var/lib/dpkg/info/"

/* Searches the file lists of the packages whose names begin with `start`. `dpkg -S` would cost more
 * than a short recording. */
static char *find_package(const char *start, const char *line)
{
    SCOPED char *pattern = alloc_printf(PACKAGE_LISTS "%s*.list", start);
    char *package = NULL;
    glob_t lists = {0};

    glob(pattern, GLOB_NOSORT, NULL, &lists);
    for (size_t i = 0; i < lists.gl_pathc && !package; i++) {
        const char *name = text_base_name(lists.gl_pathv[i]);
        SCOPED struct buffer paths = {0};

        if (!buffer_read_file(&paths, lists.gl_pathv[i]) && strstr(buffer_text(&paths), line))
            package = alloc_printf(
                "%.*s", (int)MIN(strcspn(name, ":"), strlen(name) - strlen(".list")), name);
    }
    globfree(&lists);
    return package;
}

/* Null also if the host has another file at that path, as it may for a container. */
static char *package_of(const char *path, const char *build_id)
{
    struct elf_file *file = text_starts_with(path, "/usr/") ? elf_file_open_path(path) : NULL;
    bool is_the_same = file && *build_id && !strcmp(file->build_id, build_id);

    elf_file_close(file);
    if (!is_the_same)
        return NULL;

    /* A package may know the file by its path from before /lib and /usr/lib were one. */
    SCOPED char *line = alloc_printf("%s\n", path + strlen("/usr"));
    SCOPED char *likely = alloc_printf("%.5s", text_base_name(path));

    return find_package(likely, line) ?: find_package("", line);
}

/* The mapping of a sample's innermost user frame, if that has no name and no script runs it. */
static u32 nameless_mapping(const struct profile *profile, const struct profile_sample *sample)
{
    u32 mapping = PROFILE_NO_MAPPING;
    bool is_innermost = true;

    for (size_t i = 0; i < sample->location_count; i++) {
        const struct profile_location *location = profile_location(profile, sample->locations[i]);
        const struct profile_function *function =
            profile_function(profile, location->lines[location->line_count - 1].function);

        if (function->kind == FUNCTION_SCRIPT)
            return PROFILE_NO_MAPPING;
        if (is_innermost && strstr(profile_string(profile, function->name), "+0x"))
            mapping = location->mapping;
        is_innermost &= function->kind == FUNCTION_KERNEL;
    }
    return mapping;
}

void missing_names_advise(const struct profile *profile)
{
    SCOPED u64 *ticks = alloc_zeroed((profile->mappings.count + 1) * sizeof(*ticks));
    u64 total = 0;
    u32 worst = 0;

    profile_for_each_sample (sample, profile) {
        u32 mapping = nameless_mapping(profile, &sample);

        total += sample.values[0];
        if (mapping == PROFILE_NO_MAPPING)
            continue;
        ticks[mapping] += sample.values[0];
        worst = ticks[mapping] > ticks[worst] ? mapping : worst;
    }
    if (ticks[worst] < LEAST_TICKS || 100 * ticks[worst] < LEAST_PERCENT * total)
        return;

    const char *path = profile_string(profile, profile->mappings.items[worst].file);

    if (*path != '/')
        return;

    SCOPED char *package =
        package_of(path, profile_string(profile, profile->mappings.items[worst].build_id));
    SCOPED char *remedy =
        package
            ? alloc_printf("install %s-dbgsym or %s-dbg, or add --debuginfod", package, package)
            : alloc_text("give its debug file to `tracer report --symbols`, or do not strip it");

    log_info("%.0f%% of the ticks are in functions of %s that have no names; %s",
             100.0 * (double)ticks[worst] / (double)total, path, remedy);
}
