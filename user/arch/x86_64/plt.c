#include "binary/plt.h"

#include "arch.h"
#include "base/table.h"

#define JUMP_SIZE 6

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

        if ((type != R_X86_64_JUMP_SLOT && type != R_X86_64_GLOB_DAT) ||
            index >= symbols.size / sizeof(symbol))
            continue;
        memcpy(&symbol, symbols.data + index * sizeof(symbol), sizeof(symbol));
        if (symbol.st_name < names.size)
            *(const u8 **)table_put(slots, &relocation.r_offset, sizeof(u64), NULL) =
                names.data + symbol.st_name;
    }
}

/* The slot that a stub jumps through: [endbr64] [bnd] jmp *slot(%rip). 0 if it is no such stub. */
static u64 slot_of_stub(const u8 *code, size_t size, u64 address)
{
    size_t at = memcmp(code, "\xf3\x0f\x1e\xfa", 4) == 0 ? 4 : 0;
    s32 distance;

    at += code[at] == 0xf2;
    if (at + JUMP_SIZE > size || code[at] != 0xff || code[at + 1] != 0x25)
        return 0;
    memcpy(&distance, code + at + 2, sizeof(distance));
    return address + at + JUMP_SIZE + distance;
}

void plt_each_stub(const struct elf_file *file, plt_stub_fn *visit, void *context)
{
    static const char *const sections[] = {".plt", ".plt.sec", ".plt.got"};
    SCOPED_TABLE struct table slots = TABLE_OF(const char *);

    read_relocations(file, ".rela.plt", &slots);
    read_relocations(file, ".rela.dyn", &slots);
    for (size_t i = 0; i < COUNT_OF(sections); i++) {
        struct elf_span stubs = elf_file_section(file, sections[i]);
        bool is_short = strcmp(sections[i], ".plt.got") == 0 && stubs.size && stubs.data[0] == 0xff;
        size_t size = is_short ? PLT_ENTRY_SIZE / 2 : PLT_ENTRY_SIZE;

        for (size_t at = 0; at + size <= stubs.size; at += size) {
            u64 slot = slot_of_stub(stubs.data + at, size, stubs.address + at);
            const char **name = table_get(&slots, &slot, sizeof(slot));

            if (name)
                visit(context, stubs.address + at, size, *name);
        }
    }
}

void plt_rules(const char *section, u32 size, cfi_row_fn *add_row, void *context)
{
    struct unwind_rule rule = {
        .kind = RULE_REGISTER, .cfa_register = REGISTER_SP, .cfa_offset = 8, .return_offset = -8};

    if (strcmp(section, ".plt") == 0 && size > PLT_ENTRY_SIZE) {
        const s16 push_size = 6, pushed_from = 11;

        rule.cfa_offset = 16;
        add_row(context, 0, &rule);
        rule.cfa_offset = 24;
        add_row(context, push_size, &rule);
        rule.kind = RULE_PLT;
        rule.cfa_offset = 8;
        rule.extra = pushed_from;
        add_row(context, PLT_ENTRY_SIZE, &rule);
    } else {
        add_row(context, 0, &rule);
    }
}
