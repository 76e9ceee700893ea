#include "model/native_names.h"

#include "base/text.h"
#include "binary/cython.h"
#include "binary/demangle.h"

/* Processes load a file at different addresses, so the profile gives each file a range of its
 * own, in which an address is the offset in the file. */
#define MAPPING_SIZE (1ULL << 32)

u32 native_names_add_mapping(struct profile *profile, const struct file *file)
{
    u64 start = (profile->mappings.count + 1) * MAPPING_SIZE;

    array_push(&profile->mappings, {.start = start,
                                    .end = start + MAPPING_SIZE,
                                    .file = profile_add_string(profile, file->path),
                                    .build_id = profile_add_string(profile, file->build_id)});
    return profile->mappings.count - 1;
}

static struct profile_line add_line(struct profile *profile, u32 mapping,
                                    const struct source_place *place, u32 function_start)
{
    const char *path = profile_string(profile, profile->mappings.items[mapping].file);
    SCOPED char *plain = place->function ? demangle(place->function) : NULL;
    SCOPED char *name = plain ? cython_name(plain, path) ?: alloc_text(plain)
                              : alloc_printf("%s+0x%x", text_base_name(path), function_start);
    struct profile_function function = {
        .name = profile_add_string(profile, name),
        .file = profile_add_string(profile, place->file),
        .first_line = place->first_line,
        .kind = FUNCTION_NATIVE,
        .binary = profile->mappings.items[mapping].file,
    };

    return (struct profile_line){profile_add_function(profile, &function), place->line};
}

u32 native_names_add(struct profile *profile, u32 mapping, u64 address,
                     const struct code_names *found)
{
    struct profile_line lines[MAX_INLINE_DEPTH];
    size_t count = 0;

    for (size_t i = 0; i < found->count; i++) {
        lines[count] = add_line(profile, mapping, &found->places[i], found->function_start);
        count += !count || !cython_is_wrapper(found->places[i].function) ||
                 profile_function(profile, lines[count].function)->name !=
                     profile_function(profile, lines[count - 1].function)->name;
    }
    return profile_add_location(profile, mapping, address, lines, count);
}

u32 native_names_locate(struct profile *profile, u32 mapping, struct file *file, u32 offset,
                        u16 flags, struct name_facts *facts)
{
    struct code_names found;

    file_names_find(&file->names, offset, flags, &found);
    if (flags & FRAME_CALLED) {
        found.places[0] = found.places[found.count - 1];
        found.count = 1;
    }
    facts->is_hidden = found.is_hidden && !(flags & FRAME_CALLED);
    facts->has_name = found.places[found.count - 1].function;
    facts->is_wrapper = found.count == 1 && cython_is_wrapper(found.places[0].function);
    return native_names_add(profile, mapping, profile->mappings.items[mapping].start + offset,
                            &found);
}

u32 native_names_kernel_function(struct profile *profile, const char *symbol)
{
    /* "name [module]", or an address if there is no symbol. */
    SCOPED char *first_word = alloc_printf("%.*s", (int)strcspn(symbol, " "), symbol);
    SCOPED char *name =
        *symbol && !text_starts_with(symbol, "0x") ? demangle(first_word) : alloc_text("[kernel]");
    struct profile_function function = {
        .name = profile_add_string(profile, name),
        .kind = FUNCTION_KERNEL,
        .binary = profile_add_string(profile, "[kernel]"),
    };

    return profile_add_function(profile, &function);
}
