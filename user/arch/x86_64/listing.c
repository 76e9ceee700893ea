#include "binary/listing.h"

#include "arch/x86_64/decoder.h"

static const u8 operations[ZYDIS_MNEMONIC_MAX_VALUE + 1] = {
    [ZYDIS_MNEMONIC_MOV] = OPERATION_MOVE,    [ZYDIS_MNEMONIC_CALL] = OPERATION_CALL,
    [ZYDIS_MNEMONIC_RET] = OPERATION_RETURN,  [ZYDIS_MNEMONIC_ADD] = OPERATION_ADD,
    [ZYDIS_MNEMONIC_CMP] = OPERATION_COMPARE, [ZYDIS_MNEMONIC_JBE] = OPERATION_JUMP_IF_AT_MOST};

static void describe_effects(struct instruction *instruction,
                             const ZydisDecodedInstruction *decoded,
                             const ZydisDecodedOperand *operands)
{
    ZydisMnemonic mnemonic = decoded->mnemonic;

    instruction->is_plain = true;
    for (const ZydisDecodedOperand *operand = operands; operand < operands + decoded->operand_count;
         operand++) {
        if (!(operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE))
            continue;
        if (register_of(operand) >= 0)
            instruction->written |= 1U << register_of(operand);
        if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY ? operand->mem.base != ZYDIS_REGISTER_RSP
                                                       : operand->reg.value == ZYDIS_REGISTER_RIP)
            instruction->is_plain = false;
    }
    if (mnemonic == ZYDIS_MNEMONIC_CALL || mnemonic == ZYDIS_MNEMONIC_SYSCALL)
        instruction->written = ALL_REGISTERS;
    instruction->copied = mnemonic == ZYDIS_MNEMONIC_MOV && decoded->operand_width == 64
                              ? register_of(&operands[1])
                              : -1;
    if (mnemonic == ZYDIS_MNEMONIC_POP)
        instruction->popped = 8;
    if (mnemonic == ZYDIS_MNEMONIC_ADD && register_of(operands) == REGISTER_SP &&
        operands[1].type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
        instruction->popped = (int)operands[1].imm.value.s;
    instruction->ends_flow = mnemonic == ZYDIS_MNEMONIC_JMP || mnemonic == ZYDIS_MNEMONIC_RET ||
                             mnemonic == ZYDIS_MNEMONIC_UD2 || mnemonic == ZYDIS_MNEMONIC_HLT ||
                             mnemonic == ZYDIS_MNEMONIC_INT3;
}

static bool has_refused_prefix(const ZydisDecodedInstruction *decoded)
{
    static const u8 segments_and_lock[] = {0x26, 0x2e, 0x36, 0x3e, 0xf0};

    for (int i = 0; i < decoded->raw.prefix_count; i++)
        if (memchr(segments_and_lock, decoded->raw.prefixes[i].value, sizeof(segments_and_lock)))
            return true;
    return false;
}

/* A switch jumps through a table of addresses, or adds a table's entry to its base first. */
static bool is_table_jump(const ZydisDecodedInstruction *decoded,
                          const ZydisDecodedOperand *operand, const struct instruction *previous)
{
    if (has_refused_prefix(decoded)) /* notrack */
        return true;
    if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY)
        return operand->mem.base == ZYDIS_REGISTER_NONE && operand->mem.scale == 8;
    return previous && previous->operation == OPERATION_ADD;
}

static struct instruction describe(const ZydisDecodedInstruction *decoded,
                                   const ZydisDecodedOperand *operands, u32 offset,
                                   const struct instruction *previous)
{
    bool is_vector = decoded->encoding != ZYDIS_INSTRUCTION_ENCODING_LEGACY;
    bool is_direct = decoded->operand_count && operands[0].type == ZYDIS_OPERAND_TYPE_IMMEDIATE;
    bool is_conditional = decoded->meta.category == ZYDIS_CATEGORY_COND_BR;
    struct instruction instruction = {
        .offset = offset,
        .operation = operations[decoded->mnemonic],
        .is_jump = is_conditional || decoded->mnemonic == ZYDIS_MNEMONIC_JMP,
        .condition = is_conditional ? decoded->opcode & 15 : -1,
        .is_unsafe = is_vector || has_refused_prefix(decoded),
        .length = decoded->length,
    };

    describe_effects(&instruction, decoded, operands);
    instruction.is_harmless =
        decoded->mnemonic == ZYDIS_MNEMONIC_ENDBR64 || (is_vector && !instruction.written);

    for (int i = 0; i < decoded->operand_count_visible; i++) {
        bool is_relative = operands[i].type == ZYDIS_OPERAND_TYPE_MEMORY
                               ? operands[i].mem.base == ZYDIS_REGISTER_RIP && !instruction.is_jump
                               : is_direct && instruction.is_jump;
        ZyanU64 target;

        if (is_relative &&
            ZYAN_SUCCESS(ZydisCalcAbsoluteAddress(decoded, &operands[i], offset, &target))) {
            instruction.has_target = true;
            instruction.target = target;
        }
    }
    if (decoded->mnemonic == ZYDIS_MNEMONIC_CALL && is_direct)
        instruction.callee = offset + decoded->length + operands[0].imm.value.s;
    if (decoded->operand_count && operands[0].type == ZYDIS_OPERAND_TYPE_MEMORY)
        instruction.displacement = (s32)operands[0].mem.disp.value;
    instruction.is_table_jump =
        instruction.is_jump && !is_direct && is_table_jump(decoded, operands, previous);
    instruction.is_emulated =
        (is_direct && (instruction.is_jump || decoded->mnemonic == ZYDIS_MNEMONIC_CALL)) ||
        (decoded->mnemonic == ZYDIS_MNEMONIC_NOP && decoded->length == 1) ||
        (decoded->mnemonic == ZYDIS_MNEMONIC_PUSH &&
         operands[0].type == ZYDIS_OPERAND_TYPE_REGISTER);
    return instruction;
}

/* Data among the code shows as a jump into the middle of an instruction, or as a reference to the
 * function's own bytes that no computed jump could use. */
static bool is_consistent(const struct listing *listing, struct code_range range)
{
    bool refers_to_itself = false, has_computed_jump = false;

    array_for_each (instruction, &listing->instructions) {
        has_computed_jump |= instruction->is_jump && !instruction->has_target;
        if (!instruction->has_target || !range_contains(range, instruction->target))
            continue;
        if (!instruction_at(listing, instruction->target)) {
            /* glibc jumps over the lock prefix when there is one thread. */
            const struct instruction *whole = instruction_at(listing, instruction->target - 1);

            if (!whole || !whole->is_unsafe)
                return false;
        }
        refers_to_itself |= !instruction->is_jump && instruction->target != range.offset;
    }
    return !refers_to_itself || has_computed_jump;
}

bool listing_decode_one(const struct elf_file *file, u32 offset, struct listing *listing)
{
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
    ZydisDecodedInstruction decoded;
    size_t count = listing->instructions.count;

    if (!decode_at(file, offset, &decoded, operands))
        return false;
    array_push(&listing->instructions,
               describe(&decoded, operands, offset,
                        count ? &listing->instructions.items[count - 1] : NULL));
    return true;
}

bool listing_decode(const struct elf_file *file, struct code_range range, struct listing *listing)
{
    size_t first = listing->instructions.count;
    u32 at = range.offset;

    while (range_contains(range, at)) {
        if (!listing_decode_one(file, at, listing))
            return false;
        at += listing->instructions.items[listing->instructions.count - 1].length;
    }
    return range.size && at == range.offset + range.size &&
           is_consistent(&(struct listing){{listing->instructions.items + first,
                                            listing->instructions.count - first, 0}},
                         range);
}
