#include "binary/code_search.h"

#include <Zydis/Zydis.h>

#define MIN_JUMPS_TO_COLD_PART 8

struct code_range code_of_symbol(const struct elf_file *file, const char *name)
{
    struct elf_symbol symbol;
    u64 offset;

    if (!elf_file_find_symbol(file, name, &symbol) ||
        !elf_file_offset_of(file, symbol.address, &offset))
        return (struct code_range){0};
    return (struct code_range){offset, symbol.size};
}

/* It is known only as where the function's long jumps go. */
struct code_range code_cold_part(const struct elf_file *file, const struct unwind_table *table,
                                 struct code_range hot)
{
    const size_t jump_size = 6;
    const u8 *code = file->image + hot.offset;
    size_t size = hot.offset < file->size ? MIN(hot.size, file->size - hot.offset) : 0;
    const struct code_range *leader = NULL;
    size_t lead = 0;

    for (size_t at = 0; at + jump_size <= size; at++) {
        s32 distance;

        if (code[at] != 0x0f || (code[at + 1] & 0xf0) != 0x80)
            continue;
        memcpy(&distance, code + at + 2, sizeof(distance));

        u32 target = hot.offset + at + jump_size + distance;

        if (target - hot.offset < hot.size)
            continue;

        const struct code_range *function = unwind_table_function(table, target);

        if (!function)
            continue;
        /* A majority vote: other bytes can look like a jump. */
        leader = lead ? leader : function;
        lead = function == leader ? lead + 1 : lead - 1;
    }
    return lead >= MIN_JUMPS_TO_COLD_PART ? *leader : (struct code_range){0};
}

static const struct code_range *function_at(const struct elf_file *file,
                                            const struct unwind_table *table, u64 address)
{
    u64 offset;

    return elf_file_offset_of(file, address, &offset) ? unwind_table_function(table, offset) : NULL;
}

static s32 operand_at(struct elf_span code, size_t at)
{
    s32 operand;

    memcpy(&operand, code.data + at, sizeof(operand));
    return operand;
}

/* As an absolute operand, or by `lea`. */
u64 code_next_reference(const struct elf_file *file, u64 address, u64 after)
{
    struct elf_span code = elf_file_section(file, ".text");

    for (size_t at = after ? after + 1 - code.address : 2; at + sizeof(s32) <= code.size; at++) {
        s32 operand = operand_at(code, at);

        if ((u64)operand == address ||
            (code.data[at - 2] == 0x8d && code.address + at + sizeof(s32) + operand == address))
            return code.address + at;
    }
    return 0;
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
        else if (function && count > MIN_JUMPS_TO_COLD_PART)
            count -= MIN_JUMPS_TO_COLD_PART;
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
    for (size_t at = 1; at + sizeof(s32) <= code.size && count < capacity; at++) {
        if (code.data[at - 1] != 0xe8 ||
            code.address + at + sizeof(s32) + operand_at(code, at) != address)
            continue;

        const struct code_range *function = function_at(file, table, code.address + at);

        if (function && function->offset != callee &&
            !(count && callers[count - 1].offset == function->offset))
            callers[count++] = *function;
    }
    return count;
}

static void add_operand(struct memory_operands *found, const ZydisDecodedInstruction *decoded,
                        const ZydisDecodedOperand *operand, u64 address)
{
    bool is_address =
        operand->mem.base == ZYDIS_REGISTER_RIP ||
        (operand->mem.base == ZYDIS_REGISTER_NONE && operand->mem.index == ZYDIS_REGISTER_NONE);
    ZyanU64 value = operand->mem.disp.value;

    if (operand->mem.base == ZYDIS_REGISTER_RSP || operand->mem.segment == ZYDIS_REGISTER_FS ||
        decoded->mnemonic == ZYDIS_MNEMONIC_NOP || found->count == MAX_OPERANDS)
        return;
    if (is_address)
        ZydisCalcAbsoluteAddress(decoded, operand, address, &value);
    found->all[found->count++] = (struct memory_operand){
        value, is_address, decoded->mnemonic == ZYDIS_MNEMONIC_LEA ? 0 : operand->size / 8};
}

struct memory_operands code_operands(const struct elf_file *file, struct code_range function)
{
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
    struct memory_operands found = {0};
    ZydisDecodedInstruction decoded;
    ZydisDecoder decoder;
    s64 constant = 0;
    u64 address;

    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    for (u64 at = function.offset;
         at < file->size && at - function.offset < function.size &&
         elf_file_address_of(file, at, &address) &&
         ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, file->image + at, file->size - at, &decoded,
                                             operands));
         at += decoded.length) {
        bool leaves =
            decoded.mnemonic == ZYDIS_MNEMONIC_CALL || decoded.mnemonic == ZYDIS_MNEMONIC_JMP;

        if (leaves && operands[0].type == ZYDIS_OPERAND_TYPE_IMMEDIATE) {
            u32 target = at + decoded.length + operands[0].imm.value.s;

            if (!found.first_callee && target - function.offset >= function.size)
                found.first_callee = target;
        }
        /* The offset is in the instruction, or the one before has put it in a register. */
        if (decoded.mnemonic == ZYDIS_MNEMONIC_MOV &&
            operands[1].type == ZYDIS_OPERAND_TYPE_MEMORY &&
            operands[1].mem.segment == ZYDIS_REGISTER_FS && !found.thread_local &&
            !found.thread_local_slot) {
            found.thread_local =
                operands[1].mem.base == ZYDIS_REGISTER_NONE ? operands[1].mem.disp.value : constant;
            if (!found.thread_local && found.count && found.all[found.count - 1].is_address)
                found.thread_local_slot = found.all[found.count - 1].value;
        }
        constant = decoded.mnemonic == ZYDIS_MNEMONIC_MOV &&
                           operands[1].type == ZYDIS_OPERAND_TYPE_IMMEDIATE
                       ? operands[1].imm.value.s
                       : 0;
        for (int i = 0; i < decoded.operand_count_visible && !leaves; i++)
            if (operands[i].type == ZYDIS_OPERAND_TYPE_MEMORY)
                add_operand(&found, &decoded, &operands[i], address);
    }
    return found;
}
