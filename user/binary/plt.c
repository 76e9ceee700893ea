#include "binary/plt.h"

#include "base/table.h"

/* Fills `slots` with the name that the dynamic linker resolves into each slot of the GOT. */
static void read_relocations(const struct elf_file *file, const char *section, struct table *slots)
{
    struct elf_span relocations = elf_file_section(file, section);
    struct elf_span symbols = elf_file_section(file, ".dynsym");
    struct elf_span names = elf_file_section(file, ".dynstr");
    Elf64_Rela relocation;
    Elf64_Sym symbol;

    if (!names.size || names.data[names.size - 1])
        return;
    for (size_t at = 0; at + sizeof(relocation) <= relocations.size; at += sizeof(relocation)) {
        memcpy(&relocation, relocations.data + at, sizeof(relocation));

        u64 index = ELF64_R_SYM(relocation.r_info), type = ELF64_R_TYPE(relocation.r_info);

        if ((type != RELOCATION_OF_STUB && type != RELOCATION_OF_ADDRESS) ||
            index >= symbols.size / sizeof(symbol))
            continue;
        memcpy(&symbol, symbols.data + index * sizeof(symbol), sizeof(symbol));
        if (symbol.st_name < names.size)
            *(const u8 **)table_put(slots, &relocation.r_offset, sizeof(u64), NULL) =
                names.data + symbol.st_name;
    }
}

void plt_each_stub(const struct elf_file *file, plt_stub_fn *visit, void *context)
{
    static const char *const sections[] = {".plt", ".plt.sec", ".plt.got"};
    SCOPED_TABLE struct table slots = TABLE_OF(const char *);

    read_relocations(file, ".rela.plt", &slots);
    read_relocations(file, ".rela.dyn", &slots);
    for (size_t i = 0; i < COUNT_OF(sections); i++) {
        struct elf_span stubs = elf_file_section(file, sections[i]);
        u64 slot;

        for (size_t at = 0, size;
             at < stubs.size && (size = plt_stub_at(stubs, sections[i], at, &slot)); at += size) {
            const char **name = table_get(&slots, &slot, sizeof(slot));

            if (name)
                visit(context, stubs.address + at, size, *name);
        }
    }
}
