#include "binary/code_search.h"

#include "arch/x86_64/decoder.h"

#define MIN_JUMPS_TO_COLD_PART 8

/* A cold part may have no symbol, so it is found as the place where most of the function's long
 * jumps go. */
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

u64 code_next_call(struct elf_span code, u64 callee, u64 after)
{
    for (size_t at = after ? after + 1 - code.address : 1; at + sizeof(s32) <= code.size; at++)
        if (code.data[at - 1] == 0xe8 &&
            code.address + at + sizeof(s32) + operand_at(code, at) == callee)
            return code.address + at;
    return 0;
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
    s64 constant = 0;
    u64 address;

    for (u32 at = function.offset;
         at - function.offset < function.size && elf_file_address_of(file, at, &address) &&
         decode_at(file, at, &decoded, operands);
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
