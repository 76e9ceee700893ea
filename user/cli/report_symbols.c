/* Names the native frames of a stored profile, from files with the same build ids. */
#include "cli/report.h"

#include "base/log.h"
#include "binary/debuginfod.h"
#include "binary/file_names.h"
#include "model/native_names.h"

#include <errno.h>
#include <fts.h>

struct symbol_search {
    struct table paths; /* by build id: that of the file which tells the most */
    bool uses_debuginfod;
};

struct found_file {
    char *path;
    int worth;
};

static void consider(struct symbol_search *search, const char *path)
{
    struct elf_file *file = elf_file_open_path(path);

    if (file && *file->build_id) {
        struct found_file *best =
            table_put(&search->paths, file->build_id, strlen(file->build_id), NULL);
        int worth = 1 + !!elf_file_section(file, ".symtab").data +
                    2 * !!elf_file_section(file, ".debug_info").data;

        if (worth > best->worth) {
            free(best->path);
            *best = (struct found_file){alloc_text(path), worth};
        }
    }
    elf_file_close(file);
}

static bool search_folder(struct symbol_search *search, const char *folder)
{
    FTS *tree = fts_open((char *[]){(char *)folder, NULL}, FTS_LOGICAL, NULL);
    int error = tree ? 0 : errno;

    for (const FTSENT *entry; tree && (entry = fts_read(tree));) {
        if (entry->fts_info == FTS_F)
            consider(search, entry->fts_path);
        else if (entry->fts_level == FTS_ROOTLEVEL && entry->fts_errno)
            error = entry->fts_errno;
    }
    if (tree)
        fts_close(tree);
    if (error)
        log_error("cannot read %s: %s; give --symbols a folder of programs or debug files", folder,
                  strerror(error));
    return !error;
}

static struct elf_file *fetch(void *context, const char *build_id)
{
    const struct symbol_search *search = context;
    const struct found_file *found = table_get(&search->paths, build_id, strlen(build_id));

    if (found)
        return elf_file_open_path(found->path);
    return search->uses_debuginfod ? debuginfod_fetch(NULL, build_id) : NULL;
}

static u32 offset_of(const struct profile *profile, const struct profile_location *location)
{
    const struct profile_mapping *mapping = &profile->mappings.items[location->mapping];

    return location->address - mapping->start + mapping->offset;
}

static const char *name_of(const struct profile *profile, const struct profile_location *location)
{
    u32 function = location->lines[location->line_count - 1].function;

    return profile_string(profile, profile_function(profile, function)->name);
}

static bool wants_names(const struct profile_location *location, u32 mapping)
{
    return location->mapping == mapping && location->address && location->line_count &&
           !location->lines[0].line;
}

/* A debug file does not say where its program has its code, so that is inferred. A frame with no
 * name tells where its function starts, which checks it. */
static bool fits(const struct profile *profile, const struct table *locations, u32 mapping,
                 const struct file_names *names)
{
    s64 votes = 0;

    for (EACH_ID(id, locations)) {
        const struct profile_location *location = table_key(locations, id, NULL);
        const char *told =
            wants_names(location, mapping) ? strstr(name_of(profile, location), "+0x") : NULL;
        u64 start = told ? strtoull(told + 1, NULL, 16) : 0, address;

        if (!told || start == offset_of(profile, location))
            continue;

        const struct elf_symbol *symbol = elf_file_address_of(names->elf, start, &address)
                                              ? symbols_find(&names->symbols, address, 0)
                                              : NULL;

        votes += !symbol ? 0 : symbol->address == address ? 1 : -1;
    }
    return votes >= 0;
}

/* Sets the new id of each location that has got a name. Returns how many have. */
static u32 name_mapping(struct profile *profile, const struct table *locations, u32 mapping,
                        struct symbol_search *search, u32 *new_ids)
{
    const char *path = profile_string(profile, profile->mappings.items[mapping].file);
    struct debug_files debug = {0};
    struct file_names names = {0};
    bool is_wanted = false;
    u32 count = 0;

    for (EACH_ID(id, locations))
        is_wanted |= wants_names(table_key(locations, id, NULL), mapping);
    if (is_wanted)
        debug_files_fetch(&debug, NULL,
                          profile_string(profile, profile->mappings.items[mapping].build_id), fetch,
                          search);
    if (!debug.separate)
        return 0;
    elf_file_restore_offsets(debug.separate);
    file_names_open(&names, path, debug.separate, &(struct debug_files){.shared = debug.shared},
                    NULL, true);
    if (!(is_wanted = fits(profile, locations, mapping, &names)))
        log_warning("the debug file of %s does not say where its code lies; give --symbols that "
                    "file unstripped",
                    path);
    for (EACH_ID(id, locations)) {
        const struct profile_location *location = table_key(locations, id, NULL);
        struct code_names found;

        if (!is_wanted || !wants_names(location, mapping))
            continue;
        file_names_find(&names, offset_of(profile, location), 0, &found);
        if (found.places[found.count - 1].function) {
            new_ids[id] = native_names_add(profile, mapping, location->address, &found);
            count++;
        }
    }
    file_names_free(&names);
    debug_files_close(&debug);
    return count;
}

static u32 name_profile(struct profile *profile, struct symbol_search *search)
{
    struct profile old = *profile;
    SCOPED u32 *new_ids = alloc_zeroed((table_count(&old.locations) + 1) * sizeof(u32));
    SCOPED ARRAY(u32) stack = {0};
    u32 count = 0;

    profile->locations = (struct table){0};
    profile->samples = (struct table){.value_size = old.samples.value_size};
    for (EACH_ID(id, &old.locations))
        new_ids[id] = TABLE_NONE;
    for (u32 mapping = 0; mapping < profile->mappings.count; mapping++)
        count += name_mapping(profile, &old.locations, mapping, search, new_ids);
    for (EACH_ID(id, &old.locations)) {
        const struct profile_location *location = profile_location(&old, id);

        if (new_ids[id] == TABLE_NONE)
            new_ids[id] = profile_add_location(profile, location->mapping, location->address,
                                               location->lines, location->line_count);
    }
    profile_for_each_sample (sample, &old) {
        stack.count = 0;
        for (size_t i = 0; i < sample.location_count; i++)
            array_push(&stack, new_ids[sample.locations[i]]);
        sample.locations = stack.items;
        profile_add_sample(profile, &sample);
    }
    table_free(&old.locations);
    table_free(&old.samples);
    return count;
}

bool report_symbols_apply(struct profile *profile, const struct options *options)
{
    struct symbol_search search = {TABLE_OF(struct found_file), options->run.uses_debuginfod};
    bool is_read = true;

    if (!options->report.symbol_folders.count && !search.uses_debuginfod)
        return true;
    array_for_each (folder, &options->report.symbol_folders)
        is_read = is_read && search_folder(&search, *folder);
    if (is_read && !name_profile(profile, &search))
        log_warning(
            "no frame has got a name; that takes a pprof file, and files with the build ids "
            "that it has");
    table_for_each (struct found_file, found, &search.paths)
        free(found->path);
    table_free(&search.paths);
    return is_read;
}
