/* Machine code, decoded as far as placing probes needs. Registers have their DWARF numbers. */
#pragma once

#include "binary/unwind_table.h"

enum operation {
    OPERATION_OTHER,
    OPERATION_CALL,
    OPERATION_RETURN,
    OPERATION_MOVE,
    OPERATION_ADD,
    OPERATION_COMPARE,
    OPERATION_JUMP_IF_AT_MOST, /* of unsigned numbers */
};

struct instruction {
    u32 offset;
    u32 target;       /* of a direct jump, or what it refers to relative to itself */
    u32 callee;       /* of a direct call */
    s32 displacement; /* of its first operand, if that is in memory */
    enum operation operation;
    int condition;
    bool is_jump;
    bool has_target;
    bool is_table_jump;
    bool is_emulated;
    bool is_unsafe;   /* the kernel refuses it, or some kernels emulate it wrongly */
    bool is_harmless; /* it changes no general register */
    bool is_plain;    /* it goes on to the next, and writes no memory but the stack */
    bool ends_flow;   /* the next is not reached from it */
    u8 length;
    register_mask written;
    int copied; /* the register that it copies whole to another, or -1 */
    int popped; /* what it adds to the stack pointer, if that is a known amount */
};

struct listing {
    ARRAY(struct instruction) instructions;
};

/* Appends a whole function. False if it is not all instructions. */
bool listing_decode(const struct elf_file *file, struct code_range range, struct listing *listing);

/* Appends one. False if there is none at the offset. */
bool listing_decode_one(const struct elf_file *file, u32 offset, struct listing *listing);

/* In a listing that is in order. */
static inline const struct instruction *instruction_at(const struct listing *listing, u32 offset)
{
    size_t rank = array_rank(&listing->instructions, offset, offset);
    const struct instruction *found = rank ? &listing->instructions.items[rank - 1] : NULL;

    return found && found->offset == offset ? found : NULL;
}

static inline bool range_contains(struct code_range range, u32 offset)
{
    return offset - range.offset < range.size;
}
