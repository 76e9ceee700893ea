/* The facts about x86-64 that the unwinder needs. Registers have their DWARF numbers. */
#pragma once

#include "types.h"

#define REGISTER_BASE 3 /* rbx: the dynamic linker's lazy binding keeps its frame in it */
#define REGISTER_FP 6
#define REGISTER_SP 7
#define REGISTER_COUNT 16
#define REGISTER_RETURN 16

#define TARGET_PAGE_SIZE 4096
#define RED_ZONE_SIZE 128
#define PLT_ENTRY_SIZE 16

/* Where a ucontext keeps the registers, and which word holds each. */
#define UCONTEXT_REGISTERS 40
#define UCONTEXT_PC_WORD 16
#define UCONTEXT_WORD(reg) ((0x76543210fa89becdULL >> (4 * (reg))) & 15)

/* These take the eight bytes of code at the program counter. */
SHARED_INLINE bool code_is_sigreturn(u64 code)
{
    return code == 0x0f0000000fc0c748ULL; /* mov $15, %rax; syscall */
}

/* Bytes between the stack pointer and the return address while the frame pointer is still, or
 * again, the caller's. -1 elsewhere. */
SHARED_INLINE int code_frameless_depth(u64 code)
{
    if ((u8)code == 0x55 || (u8)code == 0xc3 || (u32)code == 0xfa1e0ff3)
        return 0; /* push %rbp, ret, endbr64 */
    if ((code & 0xffffff) == 0xe58948 || (code & 0xffffff) == 0xec8b48)
        return 8; /* mov %rsp, %rbp */
    return -1;
}
