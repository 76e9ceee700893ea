#include "binary/plt.h"

#include "arch.h"

#define JUMP_SIZE 6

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

size_t plt_stub_at(struct elf_span stubs, const char *section, size_t at, u64 *slot)
{
    bool is_short = strcmp(section, ".plt.got") == 0 && stubs.data[0] == 0xff;
    size_t size = is_short ? PLT_ENTRY_SIZE / 2 : PLT_ENTRY_SIZE;

    *slot = at + size <= stubs.size ? slot_of_stub(stubs.data + at, size, stubs.address + at) : 0;
    return size;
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
