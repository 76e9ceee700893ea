#include "binary/stack_effect.h"

#include "arch/x86_64/decoder.h"

#define LONGEST_CALL 8
#define DIRECT_CALL_SIZE 5

static enum flow flow_of(const ZydisDecodedInstruction *decoded, bool is_direct)
{
    switch (decoded->mnemonic) {
    case ZYDIS_MNEMONIC_CALL:
        return FLOW_CALL;
    case ZYDIS_MNEMONIC_SYSCALL:
        return FLOW_SYSTEM_CALL;
    case ZYDIS_MNEMONIC_JMP:
        return is_direct ? FLOW_JUMP : FLOW_COMPUTED_JUMP;
    case ZYDIS_MNEMONIC_RET:
        return FLOW_RETURN;
    case ZYDIS_MNEMONIC_UD1:
    case ZYDIS_MNEMONIC_UD2:
    case ZYDIS_MNEMONIC_HLT:
    case ZYDIS_MNEMONIC_INT3:
        return FLOW_TRAP;
    default:
        return decoded->meta.category == ZYDIS_CATEGORY_COND_BR && is_direct ? FLOW_BRANCH
                                                                             : FLOW_NEXT;
    }
}

/* The register that a plain address in memory counts from. */
static s8 base_of(const ZydisDecodedOperand *operand)
{
    bool is_plain = operand->type == ZYDIS_OPERAND_TYPE_MEMORY &&
                    operand->mem.index == ZYDIS_REGISTER_NONE &&
                    operand->mem.segment != ZYDIS_REGISTER_FS;

    return (s8)(is_plain ? register_number(operand->mem.base) : NO_REGISTER);
}

static void set_sum(struct stack_effect *effect, int to, int from, s64 addend)
{
    if (to == NO_REGISTER || from == NO_REGISTER)
        return;
    effect->to = (s8)to;
    effect->from = (s8)from;
    effect->addend = (s32)addend;
    effect->written &= ~(1U << to);
}

static void describe_move(struct stack_effect *effect, const ZydisDecodedOperand *operands)
{
    bool is_store = operands[0].type == ZYDIS_OPERAND_TYPE_MEMORY;

    set_sum(effect, register_of(operands), register_of(operands + 1), 0);
    effect->base = base_of(&operands[!is_store]);
    if (effect->base == NO_REGISTER)
        return;
    effect->displacement = (s32)operands[!is_store].mem.disp.value;
    *(is_store ? &effect->stored : &effect->loaded) = (s8)register_of(&operands[is_store]);
    if (!is_store)
        effect->written = 0;
}

/* For an instruction on whole registers. */
static void describe_data(struct stack_effect *effect, const ZydisDecodedInstruction *decoded,
                          const ZydisDecodedOperand *operands)
{
    int first = decoded->operand_count_visible ? register_of(operands) : NO_REGISTER;

    switch (decoded->mnemonic) {
    case ZYDIS_MNEMONIC_PUSH:
    case ZYDIS_MNEMONIC_PUSHFQ:
        set_sum(effect, REGISTER_SP, REGISTER_SP, -8);
        effect->stored = (s8)first;
        effect->base = REGISTER_SP;
        break;
    case ZYDIS_MNEMONIC_LEAVE:
        set_sum(effect, REGISTER_SP, REGISTER_FP, 0);
        first = REGISTER_FP;
        /* fallthrough */
    case ZYDIS_MNEMONIC_POP:
    case ZYDIS_MNEMONIC_POPFQ:
        effect->loaded = (s8)first;
        effect->base = REGISTER_SP;
        effect->popped = 8;
        effect->written = 0;
        break;
    case ZYDIS_MNEMONIC_MOV:
        describe_move(effect, operands);
        break;
    case ZYDIS_MNEMONIC_LEA:
        set_sum(effect, first, base_of(operands + 1), operands[1].mem.disp.value);
        break;
    case ZYDIS_MNEMONIC_ADD:
    case ZYDIS_MNEMONIC_SUB:
        if (operands[1].type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
            set_sum(effect, first, first,
                    operands[1].imm.value.s * (decoded->mnemonic == ZYDIS_MNEMONIC_ADD ? 1 : -1));
        break;
    default:
        break;
    }
}

bool stack_effect_at(const struct elf_file *file, u32 offset, struct stack_effect *effect)
{
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
    ZydisDecodedInstruction decoded;

    if (!decode_at(file, offset, &decoded, operands))
        return false;

    bool is_direct = decoded.operand_count && operands[0].type == ZYDIS_OPERAND_TYPE_IMMEDIATE &&
                     operands[0].imm.is_relative;

    *effect = (struct stack_effect){
        .flow = flow_of(&decoded, is_direct),
        .target = is_direct ? offset + decoded.length + (u32)operands[0].imm.value.s : 0,
        .length = decoded.length,
        .is_padding =
            decoded.mnemonic == ZYDIS_MNEMONIC_NOP || decoded.mnemonic == ZYDIS_MNEMONIC_INT3,
        .clears_frame_pointer = decoded.mnemonic == ZYDIS_MNEMONIC_XOR &&
                                register_of(operands) == REGISTER_FP &&
                                register_of(operands + 1) == REGISTER_FP,
        .to = NO_REGISTER,
        .stored = NO_REGISTER,
        .loaded = NO_REGISTER,
        .base = NO_REGISTER,
    };
    if (effect->flow == FLOW_CALL || effect->flow == FLOW_SYSTEM_CALL) {
        effect->written = ALL_REGISTERS & ~(CALLEE_SAVED_REGISTERS | 1U << REGISTER_SP);
        return true;
    }
    for (int i = 0; i < decoded.operand_count; i++) {
        int reg = register_of(&operands[i]);

        if ((operands[i].actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) && reg >= 0)
            effect->written |= 1U << reg;
    }
    if (decoded.operand_width == 64)
        describe_data(effect, &decoded, operands);
    return true;
}

/* add $number, %rsp; and mov %rbp, %rsp. Each has two forms. */
size_t code_until_frame_release(const u8 *code, size_t size)
{
    for (size_t at = 0; at + sizeof(u32) <= size; at++) {
        u32 start;

        memcpy(&start, code + at, sizeof(start));
        start &= 0xffffff;
        if ((start | 0x200) == 0xc48348 || start == 0xe58b48 || start == 0xec8948)
            return at;
    }
    return size;
}

bool code_has_call_before(const struct elf_file *file, u32 offset, u32 *callee)
{
    struct stack_effect effect;
    int found = 0;

    *callee = 0;
    for (u32 size = 2; size <= MIN(offset, LONGEST_CALL); size++) {
        if (!stack_effect_at(file, offset - size, &effect) || effect.flow != FLOW_CALL ||
            effect.length != size || (effect.target && size != DIRECT_CALL_SIZE))
            continue;
        /* Bytes that can be read as two different calls tell no callee. */
        *callee = found++ ? 0 : effect.target;
    }
    return found;
}
