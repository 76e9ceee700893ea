#include "binary/plt.h"

#include "arch/aarch64/decoder.h"

#define FIRST_ENTRY_SIZE 32

/* A stub is: [bti c] adrp x16, page; ldr x17, [x16, #slot]; add; [autia1716] br x17. */
size_t plt_stub_at(struct elf_span stubs, const char *section __attribute__((unused)), size_t at,
                   u64 *slot)
{
    struct reader code = reader_over(stubs.data + at, stubs.size - at);
    size_t size = 0;
    u64 page = 0;

    *slot = 0;
    while (reader_left(&code) >= INSTRUCTION_SIZE) {
        u32 word = reader_unsigned(&code, INSTRUCTION_SIZE);
        s64 offset;

        if (takes_page(word))
            page = page_taken(word, stubs.address + at + size);
        else if (page && access_at_offset(word, &offset))
            *slot = page + offset;
        size += INSTRUCTION_SIZE;
        if (instruction_always_branches(word))
            break;
    }
    return size;
}

/* No linker describes them. Only the first entry, which calls the dynamic linker, pushes. */
void plt_rules(const char *section, u32 size, cfi_row_fn *add_row, void *context)
{
    struct unwind_rule rule = {.kind = RULE_REGISTER,
                               .flags = RULE_RETURN_IN_REGISTER,
                               .cfa_register = REGISTER_SP,
                               .return_offset = REGISTER_LINK};
    bool has_first = strcmp(section, ".plt") == 0 && size > FIRST_ENTRY_SIZE;

    if (has_first)
        add_row(context, 0, &(struct unwind_rule){.kind = RULE_UNKNOWN});
    add_row(context, has_first ? FIRST_ENTRY_SIZE : 0, &rule);
}
