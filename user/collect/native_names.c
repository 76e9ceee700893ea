#include "collect/native_names.h"

#include "base/log.h"
#include "base/text.h"
#include "binary/demangle.h"
#include "binary/symbols.h"

/* Processes load a file at different addresses, so the profile gives each file a range of its
 * own, in which an address is the offset in the file. */
#define MAPPING_SIZE (1ULL << 32)

struct native_names {
    const struct file *file;
    const struct elf_file *elf; /* null if it has nothing true to tell */
    const struct elf_file *debug;
    const struct elf_file *shared_debug;
    struct profile *profile;
    u32 mapping;
    struct symbols symbols;
    struct source_map *sources;
};

static const struct elf_file *if_intact(const struct elf_file *elf)
{
    return elf && elf_file_is_intact(elf) ? elf : NULL;
}

static void add_mapping(struct native_names *names, struct profile *profile)
{
    const struct file *file = names->file;
    u64 start = (profile->mappings.count + 1) * MAPPING_SIZE;

    names->profile = profile;
    names->mapping = profile->mappings.count;
    array_push(&profile->mappings,
               {.start = start,
                .end = start + MAPPING_SIZE,
                .file = profile_add_string(profile, file->path),
                .build_id = profile_add_string(profile, file->elf ? file->elf->build_id : "")});
}

struct native_names *native_names_open(const struct file *file, struct profile *profile)
{
    struct native_names *names = alloc_zeroed(sizeof(*names));

    *names = (struct native_names){.file = file, .elf = if_intact(file->elf)};
    add_mapping(names, profile);
    if (file->elf && !names->elf)
        log_warning("%s was overwritten while recording; the frames of its earlier contents have "
                    "offsets in place of names",
                    file->path);
    if (names->elf) {
        const struct elf_file *debug = names->debug = if_intact(file->debug.separate);

        names->shared_debug = if_intact(file->debug.shared);
        symbols_read(&names->symbols, names->elf, debug);
        names->sources = source_map_open(debug ? debug : names->elf, names->shared_debug);
        if (!names->sources && source_map_inflates_too_far(debug ? debug : names->elf))
            log_warning("the debug sections of %s inflate too far, so its frames have no lines; "
                        "decompress them with `objcopy --decompress-debug-sections`",
                        file->path);
    }
    return names;
}

bool native_names_reuse(struct native_names *names, struct profile *profile)
{
    if (names->elf != if_intact(names->elf) || names->debug != if_intact(names->debug) ||
        names->shared_debug != if_intact(names->shared_debug))
        return false;
    add_mapping(names, profile);
    return true;
}

void native_names_close(struct native_names *names)
{
    if (!names)
        return;
    source_map_close(names->sources);
    symbols_free(&names->symbols);
    free(names);
}

static struct profile_line add_line(struct native_names *names, const struct source_place *place,
                                    const char *fallback_name)
{
    struct profile *profile = names->profile;
    char *name = place->function ? demangle(place->function) : alloc_text(fallback_name);
    struct profile_function function = {
        .name = profile_add_string(profile, name),
        .file = profile_add_string(profile, place->file),
        .first_line = place->first_line,
        .kind = FUNCTION_NATIVE,
        .binary = profile->mappings.items[names->mapping].file,
    };

    free(name);
    return (struct profile_line){profile_add_function(profile, &function), place->line};
}

u32 native_names_locate(struct native_names *names, u32 offset, u16 flags, bool *has_name)
{
    /* A signal handler returns to the first byte of the trampoline, not past a call. */
    bool is_trampoline = flags & FRAME_SIGNAL;
    const struct code_range *range = unwind_table_function(&names->file->unwind, offset);
    u32 start = range ? range->offset : offset;
    struct source_place places[MAX_INLINE_DEPTH];
    struct profile_line lines[MAX_INLINE_DEPTH];
    const struct elf_symbol *symbol = NULL;
    size_t count = 0;
    u64 address;

    if (names->elf && elf_file_address_of(names->elf, offset + is_trampoline, &address)) {
        u64 floor = range ? address - (offset + is_trampoline - start) : 0;

        symbol = symbols_find(&names->symbols, address, floor);
        count = names->sources ? source_map_find(names->sources, address, places) : 0;
    }
    if (count == MAX_INLINE_DEPTH)
        places[0] = (struct source_place){.function = "[truncated]"};
    if (!count)
        places[count++] = (struct source_place){0};
    if (flags & FRAME_CALLED) {
        places[0] = places[count - 1];
        count = 1;
    }
    if (symbol)
        places[count - 1].function = symbol->name;
    *has_name = places[count - 1].function;

    char *fallback = alloc_printf("%s+0x%x", text_base_name(names->file->path), start);

    for (size_t i = 0; i < count; i++)
        lines[i] = add_line(names, &places[i], fallback);
    free(fallback);
    return profile_add_location(names->profile, names->mapping,
                                names->profile->mappings.items[names->mapping].start + offset,
                                lines, count);
}

u32 native_names_kernel_function(struct profile *profile, const char *symbol)
{
    /* "name [module]", or an address if there is no symbol. */
    char *first_word = alloc_printf("%.*s", (int)strcspn(symbol, " "), symbol);
    char *name =
        *symbol && !text_starts_with(symbol, "0x") ? demangle(first_word) : alloc_text("[kernel]");
    struct profile_function function = {
        .name = profile_add_string(profile, name),
        .kind = FUNCTION_KERNEL,
        .binary = profile_add_string(profile, "[kernel]"),
    };

    free(name);
    free(first_word);
    return profile_add_function(profile, &function);
}
