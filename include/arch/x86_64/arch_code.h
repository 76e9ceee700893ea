/* The facts about x86-64 that walks and probes need. Registers have their DWARF numbers. */
#pragma once

#include "types.h"

#define ARCH_NAME "x86-64"
#define HAS_FAULT_TRACEPOINTS 1
#define ENDBR64 0xfa1e0ff3

#define REGISTER_RESULT 0
#define REGISTER_BASE 3 /* rbx: the dynamic linker's lazy binding keeps its frame in it */
#define REGISTER_FP 6
#define REGISTER_SP 7
#define REGISTER_GOROUTINE 14
#define REGISTER_COUNT 16
#define REGISTER_LINK 0 /* there is none */

#define CALLEE_SAVED_REGISTERS 0xf048
#define FIRST_OTHER_SAVED_REGISTER 12 /* besides the frame and base pointers */
#define OTHER_SAVED_REGISTERS 4
#define STACK_ALIGNMENT 16 /* at a call */
#define FUNCTION_ARGUMENTS 6
#define ARGUMENT_REGISTER(index) ((0x982145 >> (4 * (index))) & 15)
#define GO_ARGUMENT_REGISTER(index) ((0x845230 >> (4 * (index))) & 15)

#define TARGET_ELF_MACHINE EM_X86_64
#define RELOCATION_OF_STUB R_X86_64_JUMP_SLOT
#define RELOCATION_OF_ADDRESS R_X86_64_GLOB_DAT
#define MULTIARCH_FOLDERS "/lib/x86_64-linux-gnu:/usr/lib/x86_64-linux-gnu"
#define RED_ZONE_SIZE 128
#define INSTRUCTION_UNIT 1 /* the sizes of all instructions are multiples of it */
#define PLT_ENTRY_SIZE 16
#define POINTER_LIMIT (1ULL << 47) /* no user address is this high */

/* A call pushes its return address. */
#define CALL_PUSHES 8

/* Where a signal's frame has its ucontext, where that keeps the registers, and which word holds
 * each. */
#define SIGNAL_UCONTEXT 0
#define UCONTEXT_REGISTERS 40
#define UCONTEXT_PC_WORD 16
#define UCONTEXT_WORD(reg) ((0x76543210fa89becdULL >> (4 * (reg))) & 15)

/* These take the eight bytes of code at the program counter. */
SHARED_INLINE bool code_is_sigreturn(u64 code)
{
    return code == 0x0f0000000fc0c748ULL; /* mov $15, %rax; syscall */
}

/* glibc's clone() ends its CFI before the system call, which returns on two stacks:
 * test %rax, %rax; jl error; jz child; ret. In musl: test %eax, %eax; jnz parent; xor %ebp, %ebp.
 */
SHARED_INLINE bool code_follows_clone(u64 code)
{
    return (code & 0xffffff00ffffffffULL) == 0xc30174007cc08548ULL ||
           (code & 0xffff00ffffffULL) == 0xed310075c085ULL;
}

/* Where the first function of a fiber returns to. In Boost.Context: [endbr64] xor %rdi, %rdi;
 * call _exit. After makecontext(): mov %rbx, %rsp; mov (%rsp), %rdi. */
SHARED_INLINE bool code_ends_fiber(u64 code)
{
    return (u32)code == 0xe8ff3148 || code == 0xe8ff3148fa1e0ff3ULL ||
           (code & 0xffffffffffffffULL) == 0x243c8b48dc8948ULL;
}

/* Bytes between the stack pointer and the return address while the frame pointer is still, or
 * again, the caller's. -1 elsewhere. */
SHARED_INLINE int code_frameless_depth(u64 code)
{
    if ((u8)code == 0x55 || (u8)code == 0xc3 || (u32)code == ENDBR64)
        return 0; /* push %rbp, ret, endbr64 */
    if ((code & 0xffffff) == 0xe58948 || (code & 0xffffff) == 0xec8b48)
        return 8; /* mov %rsp, %rbp */
    return -1;
}

/* The number in `add $number, %rsp` if that takes four bytes, or else 0. */
SHARED_INLINE u32 code_large_release(u64 code)
{
    return (code & 0xffffff) == 0xc48148 ? (u32)(code >> 24) : 0;
}

/* Where a jmp_buf keeps the stack pointer. */
#define JMP_BUF_SP 48

SHARED_INLINE u64 unscramble_pointer(u64 pointer, u64 guard)
{
    return (pointer >> 17 | pointer << 47) ^ guard;
}

/* Takes the eight bytes before a return address. 0 if they do not end in a direct call. */
SHARED_INLINE u64 code_call_target(u64 code, u64 return_address)
{
    return (u8)(code >> 24) == 0xe8 ? return_address + (s32)(code >> 32) : 0;
}

/* Likewise: call *slot(%rip). */
SHARED_INLINE bool code_calls_through_slot(u64 code)
{
    return (u16)(code >> 16) == 0x15ff;
}

/* Likewise: call *small_offset(%reg), as for a virtual function. */
SHARED_INLINE bool code_calls_through_table(u64 code)
{
    return (code >> 40 & 0xf8ff) == 0x50ff;
}

/* Likewise: call *%reg. */
SHARED_INLINE bool code_calls_register(u64 code)
{
    return (code >> 48 & 0xf8ff) == 0xd0ff;
}

/* Likewise: call *(%reg). */
SHARED_INLINE bool code_calls_through_pointer(u64 code)
{
    return (code >> 48 & 0xf8ff) == 0x10ff;
}

SHARED_INLINE bool code_ends_in_call(u64 code, u64 return_address)
{
    return code_calls_register(code) || code_calls_through_slot(code) ||
           code_calls_through_table(code) || code_call_target(code, return_address) ||
           code_calls_through_pointer(code);
}

/* Whether the code starts like a PLT entry: [endbr64] [bnd] jmp *slot. */
SHARED_INLINE bool code_is_stub(u64 code)
{
    if ((u32)code == ENDBR64)
        code >>= 32;
    return (u16)code == 0x25ff || (code & 0xffffff) == 0x25fff2;
}

/* `condition` is the low four bits of a conditional jump's opcode. */
SHARED_INLINE bool jump_is_taken(u16 condition, u64 flags,
                                 const u64 *registers __attribute__((unused)))
{
    u64 carry = flags & 1, parity = flags >> 2 & 1, zero = flags >> 6 & 1, sign = flags >> 7 & 1;
    u64 overflow = flags >> 11 & 1, less = sign ^ overflow;
    u64 tests = overflow | carry << 1 | zero << 2 | (carry | zero) << 3 | sign << 4 | parity << 5 |
                less << 6 | (less | zero) << 7;

    return (tests >> (condition >> 1 & 7) ^ condition) & 1;
}
