#include "binary/code_search.h"

#define MAX_COLD_LABELS 8

struct code_range code_of_symbol(const struct elf_file *file, const char *name)
{
    struct elf_symbol symbol;
    u64 offset;

    if (!elf_file_find_symbol(file, name, &symbol) ||
        !elf_file_offset_of(file, symbol.address, &offset))
        return (struct code_range){0};
    return (struct code_range){offset, symbol.size};
}

static const struct code_range *function_at(const struct elf_file *file,
                                            const struct unwind_table *table, u64 address)
{
    u64 offset;

    return elf_file_offset_of(file, address, &offset) ? unwind_table_function(table, offset) : NULL;
}

struct code_range code_using_text(const struct elf_file *file, const struct unwind_table *table,
                                  const char *text)
{
    struct elf_span constants = elf_file_section(file, ".rodata");
    const u8 *found =
        constants.data ? memmem(constants.data, constants.size, text, strlen(text) + 1) : NULL;
    u64 address = found ? constants.address + (found - constants.data) : 0;
    struct code_range largest = {0};

    for (u64 at = 0; found && (at = code_next_reference(file, address, at));) {
        const struct code_range *function = function_at(file, table, at);

        if (function && function->size > largest.size)
            largest = *function;
    }
    return largest;
}

struct label_search {
    const struct elf_file *file;
    const struct unwind_table *table;
    struct code_range best;
    size_t best_count;
};

static void search_labels(struct label_search *search, const char *section, size_t first,
                          size_t stride)
{
    struct elf_span words = elf_file_section(search->file, section),
                    code = elf_file_section(search->file, ".text");
    const struct code_range *previous = NULL;
    size_t count = 0;

    for (size_t at = first; at + sizeof(u64) <= words.size; at += stride) {
        u64 address;

        memcpy(&address, words.data + at, sizeof(address));

        const struct code_range *function = address - code.address < code.size
                                                ? function_at(search->file, search->table, address)
                                                : NULL;

        /* A few labels may be in the cold part. */
        if (function && function == previous)
            count++;
        else if (function && count > MAX_COLD_LABELS)
            count -= MAX_COLD_LABELS;
        else
            previous = function, count = 0;
        if (previous && count > search->best_count)
            search->best = *previous, search->best_count = count;
    }
}

struct code_range code_with_most_labels(const struct elf_file *file,
                                        const struct unwind_table *table, size_t at_least)
{
    struct label_search search = {file, table, .best_count = at_least};

    search_labels(&search, ".rela.dyn", offsetof(Elf64_Rela, r_addend), sizeof(Elf64_Rela));
    search_labels(&search, ".data.rel.ro", 0, sizeof(u64));
    if (!search.best.size)
        search_labels(&search, ".rodata", 0, sizeof(u64));
    return search.best;
}

size_t code_callers(const struct elf_file *file, const struct unwind_table *table, u32 callee,
                    struct code_range *callers, size_t capacity)
{
    struct elf_span code = elf_file_section(file, ".text");
    size_t count = 0;
    u64 address;

    if (!elf_file_address_of(file, callee, &address))
        return 0;
    for (u64 at = 0; count < capacity && (at = code_next_call(code, address, at));) {
        const struct code_range *function = function_at(file, table, at);

        if (function && function->offset != callee &&
            !(count && callers[count - 1].offset == function->offset))
            callers[count++] = *function;
    }
    return count;
}
