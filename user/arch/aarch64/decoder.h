/* The few kinds of arm64 instruction that the tracer tells apart. Each is one word. */
#pragma once

#include "arch.h"
#include "binary/elf_file.h"

#define INSTRUCTION_SIZE 4
#define CONDITION_AT_MOST 9

enum branch {
    BRANCH_NONE,
    BRANCH_CALL,
    BRANCH_IF,
    BRANCH_ALWAYS,
    BRANCH_RETURN,
    BRANCH_TRAP,
};

struct decoded {
    u32 word;
    enum branch branch;
    bool is_direct;
    u32 target;    /* an offset in the file */
    int condition; /* of BRANCH_IF, as jump_is_taken() has it; else -1 */
};

/* False if there is no instruction at the offset. */
bool decode_at(const struct elf_file *file, u32 offset, struct decoded *decoded);

static inline u32 first_register(u32 word)
{
    return word & 31;
}

static inline u32 base_register(u32 word)
{
    return word >> 5 & 31;
}

/* adrp: the address of a page. */
static inline bool takes_page(u32 word)
{
    return (word & 0x9f000000) == 0x90000000;
}

static inline u64 page_taken(u32 word, u64 address)
{
    return (address & -4096ULL) + (u64)(signed_bits(word, 5, 19) * 4 + (word >> 29 & 3)) * 4096;
}

/* add xD, xN, #number, which is also how the stack pointer is moved to or from a register. */
static inline bool adds_number(u32 word)
{
    return (word & 0xff800000) == 0x91000000;
}

static inline u64 number_added(u32 word)
{
    return (u64)(word >> 10 & 0xfff) << (word >> 22 & 1 ? 12 : 0);
}

/* ldr with a distance from itself, to a constant among the code. */
static inline bool loads_literal(u32 word)
{
    return (word & 0x3b000000) == 0x18000000;
}

/* The bytes that a load or a store at a number from a register takes, or 0 for any other. */
u32 access_at_offset(u32 word, s64 *offset);

/* A bit for each general register that it may change. */
register_mask written_registers(u32 word);
