#include "binary/listing.h"

#include "arch/aarch64/decoder.h"

#define SWITCH_LENGTH 3 /* from the sum that a switch makes to its jump */

static enum operation operation_of(const struct decoded *decoded)
{
    u32 word = decoded->word;

    if (decoded->branch == BRANCH_CALL || decoded->branch == BRANCH_RETURN)
        return decoded->branch == BRANCH_CALL ? OPERATION_CALL : OPERATION_RETURN;
    if (decoded->condition == CONDITION_AT_MOST)
        return OPERATION_JUMP_IF_AT_MOST;
    if ((word & 0x7f00001f) == 0x6b00001f || (word & 0x7f00001f) == 0x7100001f)
        return OPERATION_COMPARE;
    if ((adds_number(word) && !number_added(word)) || (word & 0xffe0ffe0) == 0xaa0003e0)
        return OPERATION_MOVE;
    return (word & 0xff000000) == 0x8b000000 ? OPERATION_ADD : OPERATION_OTHER;
}

/* The kernel refuses exclusive accesses, system instructions, and branches that check a signature.
 */
static bool is_unsafe(const struct decoded *decoded)
{
    u32 word = decoded->word;
    bool is_hint = (word & 0xfffff01f) == 0xd503201f;

    return decoded->branch == BRANCH_TRAP || (word & 0x3f800000) == 0x08000000 ||
           ((word & 0xfe000000) == 0xd4000000 && !is_hint && word >> 20 != 0xd53) ||
           (decoded->branch && !decoded->is_direct && (word >> 11 & 1));
}

static bool is_table_jump(const struct listing *listing)
{
    size_t count = listing->instructions.count;

    for (size_t i = count - MIN(count, SWITCH_LENGTH); i < count; i++)
        if (listing->instructions.items[i].operation == OPERATION_ADD)
            return true;
    return false;
}

bool listing_decode_one(const struct elf_file *file, u32 offset, struct listing *listing)
{
    struct decoded decoded;

    if (!decode_at(file, offset, &decoded))
        return false;

    const u32 word = decoded.word;
    bool is_jump = decoded.branch == BRANCH_IF || decoded.branch == BRANCH_ALWAYS;
    bool is_call = decoded.branch == BRANCH_CALL, is_literal = loads_literal(word);
    bool is_store = (word & 0x0a000000) == 0x08000000 && !is_literal && !(word >> 22 & 1);
    s64 displacement = 0;

    if (is_store)
        access_at_offset(word, &displacement);
    array_push(&listing->instructions,
               {
                   .offset = offset,
                   .target = is_literal ? offset + INSTRUCTION_SIZE * signed_bits(word, 5, 19)
                             : is_jump  ? decoded.target
                                        : 0,
                   .callee = is_call ? decoded.target : 0,
                   .displacement = (s32)displacement,
                   .operation = operation_of(&decoded),
                   .condition = decoded.condition,
                   .is_jump = is_jump,
                   .has_target = is_literal || (is_jump && decoded.is_direct),
                   .is_table_jump = is_jump && !decoded.is_direct && is_table_jump(listing),
                   .is_emulated = (decoded.branch && decoded.branch != BRANCH_TRAP) || is_literal ||
                                  (word & 0x1f000000) == 0x10000000,
                   .is_unsafe = is_unsafe(&decoded),
                   .is_plain = !decoded.branch && (!is_store || base_register(word) == REGISTER_SP),
                   .ends_flow = decoded.branch >= BRANCH_ALWAYS,
                   .length = INSTRUCTION_SIZE,
                   .written = is_call ? ALL_REGISTERS : written_registers(word),
                   .copied = (word & 0xffe0ffe0) == 0xaa0003e0 && (word >> 16 & 31) != 31
                                 ? (int)(word >> 16 & 31)
                                 : -1,
                   .popped = (int)MAX(instruction_moves_stack(word), 0),
               });
    return true;
}

/* Constants follow the code that loads them, and a probe among those would change one. */
bool listing_decode(const struct elf_file *file, struct code_range range, struct listing *listing)
{
    u32 end = range.offset + range.size;

    for (u32 at = range.offset; at < end; at += INSTRUCTION_SIZE) {
        if (!listing_decode_one(file, at, listing))
            return false;

        const struct instruction *last =
            &listing->instructions.items[listing->instructions.count - 1];

        if (last->has_target && !last->is_jump && last->target > at && last->target < end)
            end = last->target;
    }
    /* Code after constants cannot be told from them. Go pads its functions with zeros. */
    array_for_each (instruction, &listing->instructions)
        if (instruction->is_jump && instruction->target >= end &&
            range_contains(range, instruction->target))
            return false;
    while (
        listing->instructions.count > 1 &&
        !memcmp(file->image + listing->instructions.items[listing->instructions.count - 1].offset,
                &(u32){0}, INSTRUCTION_SIZE))
        listing->instructions.count--;
    return range.size;
}
