/* What code refers to. An address takes two instructions: one for its page, and one for the rest.
 */
#include "binary/code_search.h"

#include "arch/aarch64/decoder.h"

#define PAGE_REACH 16 /* the instructions between those two, at most */

/* Compilers do not move cold code out of a function here, as a conditional jump reaches too little.
 */
struct code_range code_cold_part(const struct elf_file *file __attribute__((unused)),
                                 const struct unwind_table *table __attribute__((unused)),
                                 struct code_range hot __attribute__((unused)))
{
    return (struct code_range){0};
}

static u32 word_at(struct elf_span code, size_t at)
{
    u32 word;

    memcpy(&word, code.data + at, sizeof(word));
    return word;
}

u64 code_next_reference(const struct elf_file *file, u64 address, u64 after)
{
    struct elf_span code = elf_file_section(file, ".text");

    for (size_t at = after ? after + INSTRUCTION_SIZE - code.address : 0;
         at + INSTRUCTION_SIZE <= code.size; at += INSTRUCTION_SIZE) {
        u32 word = word_at(code, at);

        if (!adds_number(word) || number_added(word) != address % 4096)
            continue;
        for (size_t back = INSTRUCTION_SIZE; back <= MIN(at, PAGE_REACH * sizeof(u32));
             back += INSTRUCTION_SIZE) {
            u32 earlier = word_at(code, at - back);

            if (takes_page(earlier) && first_register(earlier) == base_register(word) &&
                page_taken(earlier, code.address + at - back) == address - address % 4096)
                return code.address + at;
        }
    }
    return 0;
}

u64 code_next_call(struct elf_span code, u64 callee, u64 after)
{
    for (size_t at = after ? after + INSTRUCTION_SIZE - code.address : 0;
         at + INSTRUCTION_SIZE <= code.size; at += INSTRUCTION_SIZE)
        if (code_call_target((u64)word_at(code, at) << 32, code.address + at + INSTRUCTION_SIZE) ==
            callee)
            return code.address + at;
    return 0;
}

struct tracked {
    u64 values[REGISTER_COUNT]; /* the address that a register is known to have, or 0 */
    struct memory_operands found;
};

static void add_operand(struct tracked *tracked, u32 base, s64 offset, u32 size)
{
    u64 known = tracked->values[base];

    if (base != REGISTER_SP && tracked->found.count < MAX_OPERANDS)
        tracked->found.all[tracked->found.count++] =
            (struct memory_operand){known + offset, known != 0, size};
}

/* The sum that completes an address counts as an operand unless the next access uses it. */
static void take_back_sum(struct tracked *tracked, u32 base)
{
    struct memory_operands *found = &tracked->found;
    const struct memory_operand *last = found->count ? &found->all[found->count - 1] : NULL;

    if (last && !last->size && last->is_address && last->value == tracked->values[base])
        found->count--;
}

/* Code may load the address of the file's own variable from the table of addresses. 0 for any other
 * place. */
static u64 address_in_slot(const struct elf_file *file, u64 slot)
{
    struct elf_span slots = elf_file_section(file, ".got");
    struct elf_span relocations = elf_file_section(file, ".rela.dyn");
    Elf64_Rela relocation;

    for (size_t at = 0;
         slot - slots.address < slots.size && at + sizeof(relocation) <= relocations.size;
         at += sizeof(relocation)) {
        memcpy(&relocation, relocations.data + at, sizeof(relocation));
        if (relocation.r_offset == slot && ELF64_R_TYPE(relocation.r_info) == R_AARCH64_RELATIVE)
            return relocation.r_addend;
    }
    return 0;
}

struct memory_operands code_operands(const struct elf_file *file, struct code_range function)
{
    struct tracked tracked = {0};
    struct decoded decoded;
    u64 address;

    for (u32 at = function.offset;
         at - function.offset < function.size && decode_at(file, at, &decoded) &&
         elf_file_address_of(file, at, &address);
         at += INSTRUCTION_SIZE) {
        const u32 word = decoded.word, base = base_register(word);
        s64 offset;
        u32 size = access_at_offset(word, &offset);
        u64 result = takes_page(word) ? page_taken(word, address) : 0;

        if (decoded.is_direct && decoded.branch != BRANCH_IF && !tracked.found.first_callee &&
            decoded.target - function.offset >= function.size)
            tracked.found.first_callee = decoded.target;
        if (size == sizeof(u64) && tracked.values[base])
            result = address_in_slot(file, tracked.values[base] + offset);
        if (size && !result) {
            take_back_sum(&tracked, base);
            add_operand(&tracked, base, offset, size);
        } else if (adds_number(word) && tracked.values[base]) {
            add_operand(&tracked, base, (s64)number_added(word), 0);
            result = tracked.values[base] + number_added(word);
        }
        for (register_mask left = written_registers(word); left; left &= left - 1)
            tracked.values[__builtin_ctz(left)] = result;
    }
    return tracked.found;
}
