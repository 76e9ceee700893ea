/* The facts about arm64 that walks and probes need. Registers have their DWARF numbers. */
#pragma once

#include "types.h"

#define ARCH_NAME "arm64"
#define HAS_FAULT_TRACEPOINTS 0

#define REGISTER_RESULT 0
#define REGISTER_BASE 19
#define REGISTER_GOROUTINE 28
#define REGISTER_FP 29
#define REGISTER_LINK 30
#define REGISTER_SP 31
#define REGISTER_COUNT 32

#define CALLEE_SAVED_REGISTERS 0x3ff80000U
#define FIRST_OTHER_SAVED_REGISTER 20 /* besides the frame and base pointers */
#define OTHER_SAVED_REGISTERS 4
#define STACK_ALIGNMENT 16
#define FUNCTION_ARGUMENTS 8
#define ARGUMENT_REGISTER(index) (index)
#define GO_ARGUMENT_REGISTER(index) (index)

#define TARGET_ELF_MACHINE EM_AARCH64
#define RELOCATION_OF_STUB R_AARCH64_JUMP_SLOT
#define RELOCATION_OF_ADDRESS R_AARCH64_GLOB_DAT
#define MULTIARCH_FOLDERS "/lib/aarch64-linux-gnu:/usr/lib/aarch64-linux-gnu"
#define RED_ZONE_SIZE 0
#define INSTRUCTION_UNIT 4 /* the sizes of all instructions are multiples of it */
#define PLT_ENTRY_SIZE 16
#define POINTER_LIMIT (1ULL << 48) /* no user address is this high, unless it is asked for */

/* A call pushes nothing, and leaves its return address in the link register. */
#define CALL_PUSHES 0

/* Where a signal's frame has its ucontext, where that keeps the registers, and which word holds
 * each. */
#define SIGNAL_UCONTEXT 128
#define UCONTEXT_REGISTERS 184
#define UCONTEXT_PC_WORD 32
#define UCONTEXT_WORD(reg) (reg)

#define INSTRUCTION_RETURN 0xd65f03c0U
#define INSTRUCTION_PUSH_RECORD 0xa9bf7bfdU /* stp x29, x30, [sp, #-16]! */
#define INSTRUCTION_POP_RECORD 0xa8c17bfdU  /* ldp x29, x30, [sp], #16 */
#define INSTRUCTION_SET_FRAME 0x910003fdU   /* mov x29, sp */

SHARED_INLINE s64 signed_bits(u32 instruction, u32 first, u32 count)
{
    return (s64)((u64)instruction << (64 - first - count)) >> (64 - count);
}

/* What an instruction adds to the stack pointer, if it has that number in it. */
SHARED_INLINE s64 instruction_moves_stack(u32 instruction)
{
    s64 amount = (s64)(instruction >> 10 & 0xfff) << (instruction >> 22 & 1 ? 12 : 0);

    if ((instruction & 0xbf8003ff) == 0x910003ff) /* add or sub */
        return instruction >> 30 & 1 ? -amount : amount;
    if ((instruction & 0x3a8003e0) == 0x288003e0) /* a pair, with the base written back */
        return signed_bits(instruction, 15, 7) *
               (4 << (instruction >> (instruction >> 26 & 1 ? 30 : 31)));
    return (instruction & 0x3b2007e0) == 0x380007e0 ? signed_bits(instruction, 12, 9) : 0;
}

/* With any offset from the stack pointer. */
SHARED_INLINE bool instruction_loads_record(u32 instruction)
{
    return (instruction & 0xfe407fff) == 0xa8407bfd;
}

SHARED_INLINE bool instruction_stores_record(u32 instruction)
{
    return (instruction & 0xfe407fff) == 0xa8007bfd;
}

/* b, bl, br, blr, ret, and those that check a signature. */
SHARED_INLINE bool instruction_always_branches(u32 instruction)
{
    return (instruction & 0x7c000000) == 0x14000000 || (instruction & 0xfe000000) == 0xd6000000;
}

#define EPILOGUE_LENGTH 6
#define INSTRUCTION_CHECK_RETURN 0xd50323bfU /* autiasp */

/* If the code runs straight to a return and the link register is ready for that, how far it still
 * raises the stack pointer. Else -1. */
SHARED_INLINE s64 code_epilogue_depth(const u32 code[EPILOGUE_LENGTH])
{
    s64 depth = 0;

    for (int i = 0; i < EPILOGUE_LENGTH; i++) {
        if (code[i] == INSTRUCTION_RETURN || code[i] == INSTRUCTION_CHECK_RETURN)
            return depth;
        if ((code[i] & 0x1c000000) == 0x14000000 || (code[i] & 30) == REGISTER_LINK ||
            (code[i] & 31) == REGISTER_FP || (code[i] >> 10 & 31) == REGISTER_LINK) {
            if ((code[i] & 0xff8003ff) != 0x910003ff) /* add sp, sp */
                return -1;
        }
        depth += instruction_moves_stack(code[i]);
    }
    return -1;
}

/* These take the eight bytes of code at the program counter. */
SHARED_INLINE bool code_is_sigreturn(u64 code)
{
    return code == 0xd4000001d2801168ULL; /* mov x8, #139; svc #0 */
}

/* The C libraries describe the code that follows their system call. */
SHARED_INLINE bool code_follows_clone(u64 code __attribute__((unused)))
{
    return false;
}

/* Where the first function of a fiber returns to. In Boost.Context: mov x0, #0; bl _exit. */
SHARED_INLINE bool code_ends_fiber(u64 code)
{
    return (code & 0xfc000000ffffffffULL) == 0x94000000d2800000ULL;
}

/* Bytes between the stack pointer and the return address while the frame pointer is still, or
 * again, the caller's; 0 while that is in the link register. -1 elsewhere. */
SHARED_INLINE int code_frameless_depth(u64 code)
{
    if ((u32)code == INSTRUCTION_RETURN || (u32)code == INSTRUCTION_PUSH_RECORD)
        return 0;
    return (u32)code == INSTRUCTION_SET_FRAME ? 8 : -1;
}

/* Where a jmp_buf keeps the stack pointer. */
#define JMP_BUF_SP 104

SHARED_INLINE u64 unscramble_pointer(u64 pointer, u64 guard)
{
    return pointer ^ guard;
}

/* Takes the eight bytes before a return address. 0 if they do not end in a direct call. */
SHARED_INLINE u64 code_call_target(u64 code, u64 return_address)
{
    return code >> 58 == 0x25 ? return_address - 4 + 4 * signed_bits(code >> 32, 0, 26) : 0;
}

/* Likewise, for a call through a register, which is also how one through a slot is made. */
SHARED_INLINE bool code_calls_register(u64 code)
{
    return (code >> 32 & 0xfefff000) == 0xd63f0000;
}

SHARED_INLINE bool code_calls_through_slot(u64 code)
{
    return code_calls_register(code);
}

SHARED_INLINE bool code_ends_in_call(u64 code, u64 return_address)
{
    return code_calls_register(code) || code_call_target(code, return_address);
}

/* Whether the code starts like a PLT entry: [bti c] adrp x16, page. */
SHARED_INLINE bool code_is_stub(u64 code)
{
    return (code >> ((u32)code == 0xd503245f ? 32 : 0) & 0x9f00001f) == 0x90000010;
}

/* A jump's condition has its opposite in its lowest bit. Below CONDITION_ON_REGISTER it is the
 * field of a b.cond. From there on it tests a register: one bit, its low half, or all of it. */
#define CONDITION_ON_REGISTER 16
#define CONDITION_LOW_HALF 64
#define CONDITION_WHOLE 65
#define REGISTER_CONDITION(reg, part, is_set)                                                      \
    (CONDITION_ON_REGISTER + ((part)*32 + (reg)) * 2 + (is_set))

SHARED_INLINE bool jump_is_taken(u16 condition, u64 flags, const u64 *registers)
{
    if (condition >= CONDITION_ON_REGISTER) {
        u64 test = (u64)(condition - CONDITION_ON_REGISTER) / 2, part = test / 32, reg = test % 32;

        opaque(reg);

        u64 value = reg == REGISTER_SP ? 0 : registers[reg % REGISTER_COUNT];

        value = part == CONDITION_WHOLE      ? value
                : part == CONDITION_LOW_HALF ? (u32)value
                                             : value >> part % 64 & 1;
        return (value != 0) == (condition & 1);
    }

    u64 negative = flags >> 31 & 1, zero = flags >> 30 & 1, carry = flags >> 29 & 1;
    u64 overflow = flags >> 28 & 1, at_least = negative == overflow;
    u64 tests = zero | carry << 1 | negative << 2 | overflow << 3 | (carry & ~zero) << 4 |
                at_least << 5 | (at_least & ~zero) << 6;

    return (tests >> (condition >> 1 & 7) ^ condition) & 1;
}
