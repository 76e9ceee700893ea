#include "arch/aarch64/decoder.h"

#include "binary/stack_effect.h"

#define ALWAYS 14

static void decode_condition(u32 word, u32 offset, struct decoded *decoded)
{
    u32 is_set = word >> 24 & 1, bits = 19;

    if ((word & 0xff000000) == 0x54000000) {
        decoded->condition = (int)(word & 15);
    } else if ((word & 0x7e000000) == 0x34000000) {
        decoded->condition = (int)REGISTER_CONDITION(
            first_register(word), word >> 31 ? CONDITION_WHOLE : CONDITION_LOW_HALF, is_set);
    } else if ((word & 0x7e000000) == 0x36000000) {
        decoded->condition = (int)REGISTER_CONDITION(first_register(word),
                                                     (word >> 31) * 32 + (word >> 19 & 31), is_set);
        bits = 14;
    } else {
        return;
    }
    decoded->branch = BRANCH_IF;
    decoded->is_direct = true;
    decoded->target = offset + INSTRUCTION_SIZE * signed_bits(word, 5, bits);
    if (decoded->condition == ALWAYS || decoded->condition == ALWAYS + 1)
        decoded->branch = BRANCH_ALWAYS, decoded->condition = -1;
}

bool decode_at(const struct elf_file *file, u32 offset, struct decoded *decoded)
{
    u32 word;

    if (offset % INSTRUCTION_SIZE || (u64)offset + INSTRUCTION_SIZE > file->size)
        return false;
    memcpy(&word, file->image + offset, sizeof(word));
    *decoded = (struct decoded){word, .condition = -1};
    if ((word & 0x7c000000) == 0x14000000) {
        decoded->branch = word >> 31 ? BRANCH_CALL : BRANCH_ALWAYS;
        decoded->is_direct = true;
        decoded->target = offset + INSTRUCTION_SIZE * signed_bits(word, 0, 26);
    } else if ((word & 0xfe000000) == 0xd6000000) {
        static const enum branch kinds[] = {BRANCH_ALWAYS, BRANCH_CALL, BRANCH_RETURN, BRANCH_TRAP};

        decoded->branch = kinds[word >> 21 & 3];
    } else if (word >> 16 == 0 || (word & 0xffe0001f) == 0xd4200000) { /* udf and brk */
        decoded->branch = BRANCH_TRAP;
    } else {
        decode_condition(word, offset, decoded);
    }
    return true;
}

static bool is_pair(u32 word)
{
    return (word & 0x3a000000) == 0x28000000;
}

static bool is_vector_access(u32 word)
{
    return word >> 26 & 1;
}

u32 access_at_offset(u32 word, s64 *offset)
{
    u32 size = is_vector_access(word) && (word >> 23 & 1) ? 16 : 1U << (word >> 30);

    if ((word & 0x3b000000) == 0x39000000) {
        *offset = (s64)(word >> 10 & 0xfff) * size;
        return size;
    }
    if ((word & 0x3b200c00) == 0x38000000) {
        *offset = signed_bits(word, 12, 9);
        return size;
    }
    if ((word & 0x3fa00000) == 0x08800000) { /* ldar and stlr */
        *offset = 0;
        return size;
    }
    if (!is_pair(word) || (word >> 23 & 1))
        return 0;
    size = 4U << (word >> (is_vector_access(word) ? 30 : 31));
    *offset = signed_bits(word, 15, 7) * size;
    return size;
}

static register_mask bit_of(u32 reg, bool may_be_sp)
{
    return reg != REGISTER_SP || may_be_sp ? 1U << reg : 0;
}

static register_mask written_by_access(u32 word)
{
    bool is_single = (word & 0x3a000000) == 0x38000000;
    bool is_atomic = (word & 0x3b200c00) == 0x38200000 || (word & 0x3f000000) == 0x08000000;
    bool loads = loads_literal(word) || is_atomic || (word >> 22 & (is_single ? 3 : 1));
    bool moves_base = is_pair(word) ? word >> 23 & 1 : (word & 0x3b200400) == 0x38000400;
    register_mask written = moves_base ? bit_of(base_register(word), true) : 0;

    if (loads && !is_vector_access(word))
        written |= bit_of(first_register(word), false) |
                   (is_pair(word) ? bit_of(word >> 10 & 31, false) : 0);
    return written | (is_atomic ? bit_of(word >> 16 & 31, false) : 0);
}

register_mask written_registers(u32 word)
{
    bool sets_flags = word >> 29 & 1;

    if ((word & 0x0a000000) == 0x08000000)
        return written_by_access(word);
    if ((word & 0x1c000000) == 0x14000000) /* branches, and of the rest only mrs writes one */
        return word >> 20 == 0xd53 ? bit_of(first_register(word), false) : 0;
    if ((word & 0x1f800000) == 0x11000000 || (word & 0x1f200000) == 0x0b200000)
        return bit_of(first_register(word), !sets_flags);
    if ((word & 0x1f800000) == 0x12000000)
        return bit_of(first_register(word), (word >> 29 & 3) != 3);
    if ((word & 0x3fe00000) == 0x3a400000) /* ccmp */
        return 0;
    if ((word & 0x0e000000) == 0x0e000000) /* of vectors: conversions, and moves from a lane */
        return (word & 0x5f20fc00) == 0x1e200000 || (word & 0xbfe0ec00) == 0x0e002c00
                   ? bit_of(first_register(word), false)
                   : 0;
    return bit_of(first_register(word), false);
}

/* Only the flow: the rules for code that has none are derived in a way of their own. */
bool stack_effect_at(const struct elf_file *file, u32 offset, struct stack_effect *effect)
{
    static const enum flow flows[] = {
        [BRANCH_NONE] = FLOW_NEXT,   [BRANCH_CALL] = FLOW_CALL,     [BRANCH_IF] = FLOW_BRANCH,
        [BRANCH_ALWAYS] = FLOW_JUMP, [BRANCH_RETURN] = FLOW_RETURN, [BRANCH_TRAP] = FLOW_TRAP};
    struct decoded decoded;

    if (!decode_at(file, offset, &decoded))
        return false;
    *effect = (struct stack_effect){
        .flow = decoded.branch == BRANCH_ALWAYS && !decoded.is_direct ? FLOW_COMPUTED_JUMP
                                                                      : flows[decoded.branch],
        .target = decoded.target,
        .length = INSTRUCTION_SIZE,
        .written = written_registers(decoded.word),
        .to = NO_REGISTER,
        .stored = NO_REGISTER,
        .loaded = NO_REGISTER,
        .base = NO_REGISTER,
    };
    return true;
}

bool code_has_call_before(const struct elf_file *file, u32 offset, u32 *callee)
{
    struct decoded decoded = {0};

    decode_at(file, offset - INSTRUCTION_SIZE, &decoded);
    *callee = decoded.target;
    return decoded.branch == BRANCH_CALL;
}

/* Only a Native Image's rules need it, and those are not read here. */
size_t code_until_frame_release(const u8 *code __attribute__((unused)), size_t size)
{
    return size;
}
