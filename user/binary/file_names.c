#include "binary/file_names.h"

#include "base/log.h"
#include "binary/derived_rules.h"

#include <stddef.h>

static const struct elf_file *if_intact(const struct elf_file *elf)
{
    return elf && elf_file_is_intact(elf) ? elf : NULL;
}

void file_names_open(struct file_names *names, const char *path, const struct elf_file *elf,
                     const struct debug_files *debug, const struct unwind_table *unwind,
                     bool reads_sources)
{
    if (names->is_open && names->elf == elf &&
        (!names->elf || (names->debug == if_intact(debug->separate) &&
                         names->shared_debug == if_intact(debug->shared))))
        return;
    file_names_close(names);
    names->is_open = true;
    names->elf = elf;
    names->unwind = unwind;
    if (!names->elf)
        return;
    names->debug = if_intact(debug->separate);
    names->shared_debug = if_intact(debug->shared);
    go_table_read(&names->go, elf);
    svm_names_read(&names->svm, elf);
    symbols_read(&names->symbols, elf, names->debug);
    if (!reads_sources)
        return;
    names->sources = source_map_open(names->debug ?: elf, names->shared_debug);
    if (!names->sources && source_map_inflates_too_far(names->debug ?: elf))
        log_warning("the debug sections of %s inflate too far, so its frames have no lines; "
                    "decompress them with `objcopy --decompress-debug-sections`",
                    path);
}

void file_names_close(struct file_names *names)
{
    source_map_close(names->sources);
    symbols_free(&names->symbols);
    svm_names_free(&names->svm);
    *names = (struct file_names){.saved = names->saved, .saved_texts = names->saved_texts};
}

void file_names_free(struct file_names *names)
{
    file_names_close(names);
    for (EACH_ID(id, &names->saved))
        free(*(struct code_names **)table_value(&names->saved, id));
    table_free(&names->saved);
    table_free(&names->saved_texts);
}

static size_t used_size(const struct code_names *found)
{
    return offsetof(struct code_names, places) + found->count * sizeof(struct source_place);
}

static u64 saved_key(u32 offset, u16 flags)
{
    return (u64)(flags & FRAME_SIGNAL) << 32 | offset;
}

static void look_up(struct file_names *names, u32 offset, u16 flags, struct code_names *found)
{
    /* A signal handler returns to the first byte of the trampoline, not past a call. */
    bool is_trampoline = flags & FRAME_SIGNAL;
    const struct code_range *range =
        names->unwind ? unwind_table_function(names->unwind, offset) : NULL;
    struct source_place *places = found->places;
    const struct elf_symbol *symbol = NULL;
    struct go_function in_go;
    size_t count = 0;
    u64 address;
    bool has_address =
        names->elf && elf_file_address_of(names->elf, offset + is_trampoline, &address);

    found->function_start = range ? range->offset : offset;
    found->is_hidden = false;
    if (has_address)
        count = svm_names_find(&names->svm, address, places, &found->is_hidden);
    if (has_address && !range && go_table_function_at(&names->go, address, &in_go)) {
        count = go_table_places(&names->go, &in_go, address, places);
    } else if (has_address && !count) {
        u64 floor = range ? address - (offset + is_trampoline - range->offset) : 0;

        symbol = symbols_find(&names->symbols, address, floor);
        /* With no size, it may be the name of the function before. */
        if (symbol && !symbol->size && !range && names->unwind &&
            code_reach(names->elf, offset + is_trampoline - (address - symbol->address),
                       offset + is_trampoline) != REACH_SURELY)
            symbol = NULL;
        count = names->sources ? source_map_find(names->sources, address, places) : 0;
    }
    if (count == MAX_INLINE_DEPTH)
        places[0] = (struct source_place){.function = "[truncated]"};
    if (!count)
        places[count++] = (struct source_place){0};
    if (symbol)
        places[count - 1].function = symbol->name;
    found->count = count;
}

void file_names_find(struct file_names *names, u32 offset, u16 flags, struct code_names *found)
{
    u64 key = saved_key(offset, flags);
    struct code_names *const *saved = table_get(&names->saved, &key, sizeof(key));

    if (saved)
        memcpy(found, *saved, used_size(*saved));
    else
        look_up(names, offset, flags, found);
}

static const char *save_text(struct file_names *names, const char *text)
{
    struct table *texts = &names->saved_texts;

    return text ? table_key(texts, table_intern(texts, text, strlen(text), NULL), NULL) : NULL;
}

void file_names_save(struct file_names *names, u32 offset, u16 flags)
{
    u64 key = saved_key(offset, flags);
    struct code_names found;

    if (table_get(&names->saved, &key, sizeof(key)))
        return;
    look_up(names, offset, flags, &found);
    for (struct source_place *place = found.places; place < found.places + found.count; place++) {
        place->function = save_text(names, place->function);
        place->file = save_text(names, place->file);
    }
    names->saved.value_size = sizeof(struct code_names *);
    *(struct code_names **)table_put(&names->saved, &key, sizeof(key), NULL) =
        alloc_copy(&found, used_size(&found));
}
