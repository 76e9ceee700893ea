/* What the runtimes' own code looks like on x86-64. `code` is the eight bytes at an instruction. */
#pragma once

#include "arch.h"

/* Each has NAME_step, for code that it generates. */
#define FOR_EACH_COMPILING_RUNTIME(X) X(cpython) X(hotspot) X(php) X(ruby) X(v8)

#define REFUSED_RUNTIMES 0
#define OLDEST_JAVA 11
#define NEWEST_NODE 26

/* The registers that a function saves just below its return address, and the size of a jmp_buf. */
#define SAVED_REGISTERS_SIZE 56
#define SAVES_REGISTERS_AT_BOTTOM false
#define JMP_BUF_SIZE 200

/* CPython enters compiled code through a function that saves five registers, or six and a word
 * more. From 3.15 that is in its own file, and calls with: call *offset(%r12). */
#define CPYTHON_SMALL_ENTRY_FRAME 48
#define CPYTHON_LARGE_ENTRY_FRAME 64

SHARED_INLINE bool cpython_code_calls_executor(u64 code_before)
{
    return (u32)(code_before >> 24) == 0x2454ff41;
}

/* What -X perf puts between two functions ends: call *%rcx; add $8, %rsp or pop %rbp; ret. This
 * takes the code from two bytes before the return address. */
SHARED_INLINE bool cpython_code_ends_perf_trampoline(u64 code)
{
    return code << 8 == 0xc308c48348d1ff00ULL || (u32)code == 0xc35dd1ff;
}

/* Where PHP's evaluator keeps its frame and its operation. */
#define PHP_REGISTER_FRAME 14
#define PHP_REGISTER_OPERATION 15

/* In HotSpot's interpreter: the caller's stack pointer until the frame is built, then the bytecode.
 */
#define HOTSPOT_REGISTER_BYTECODE 13

/* Below the frame pointer of one of its frames. */
#define HOTSPOT_SLOT_CALLER_SP 8
#define HOTSPOT_SLOT_METHOD 24
#define HOTSPOT_SLOT_LOCALS 56
#define HOTSPOT_SLOT_BYTECODE 64

/* Generated code keeps its JavaThread here. The stub that calls Java has it above its frame. */
#define HOTSPOT_REGISTER_THREAD 15
#define HOTSPOT_CALL_STUB_THREAD 24

/* The number that a scope has for the frame pointer. */
#define HOTSPOT_LOCATION_FRAME_POINTER 10

/* The frame that runs a virtual thread is a ContinuationEntry and a saved frame pointer. */
#define HOTSPOT_ENTRY_PARENT 8
#define HOTSPOT_ENTRY_CONTINUATION 16
#define HOTSPOT_ENTRY_FRAME_SIZE 80
#define HOTSPOT_YIELD_FRAME_SIZE 16
#define HOTSPOT_REGISTER_THAWED_SIZE REGISTER_BASE

/* The interpreter returns with: pop %r13; mov %rbx, %rsp; jmp *%r13. */
SHARED_INLINE bool hotspot_code_pops_return(u64 code)
{
    return (u16)code == 0x5d41;
}

SHARED_INLINE bool hotspot_code_has_popped_return(u64 code)
{
    return (code & 0xffffff) == 0xe38b48 || (code & 0xffffff) == 0xe5ff41;
}

/* While an exception is passed on, this has the address that it returns to. The interpreter pushes
 * that this far below the caller's stack pointer while it asks for the handler. */
#define HOTSPOT_REGISTER_THROWN_AT 1
#define HOTSPOT_SLOT_THROWN_AT 16

/* [leave;] [pop %reg; ...] jmp *%reg */
SHARED_INLINE bool hotspot_code_jumps_to_handler(u64 code)
{
    code >>= (u8)code == 0xc9 ? 8 : 0;
    code >>= (code & 0xf8) == 0x58 ? 8 : 0;
    code >>= (code & 0xf8) == 0x58 || (u8)code == 0x41 ? 8 : 0;
    return (code & 0xf8ff) == 0xe0ff;
}

/* How far before its return address a far call has its target: mov $target, %r10; call *%r10. */
#define HOTSPOT_FAR_CALL_TARGET 11

/* sub $size, %rsp */
SHARED_INLINE bool hotspot_code_makes_room(u64 code)
{
    return (code & 0xfffdff) == 0xec8148;
}

/* mov %rbp, offset(%rsp) */
SHARED_INLINE bool hotspot_code_saves_frame_pointer(u64 code)
{
    return (code & 0xff3fffff) == 0x242c8948;
}

/* Compiled code pushes nothing for a call of the JVM's own code. */
SHARED_INLINE u64 hotspot_pushed_for_call(u64 code __attribute__((unused)))
{
    return 0;
}

/* These two return the bytes between the stack pointer and a compiled method's return address, or
 * -1 if its frame is whole. It ends with: pop %rbp; cmp poll(%r15), %rsp; ja; ret. In 11 the poll
 * is: mov poll(%r15), %r10; test %eax, (%r10). */
SHARED_INLINE int hotspot_epilogue_depth(u64 code, u64 code_before)
{
    u32 first_three = code & 0xffffff;

    if ((u8)code == 0x5d)
        return 8;
    if ((first_three == 0x978b4d && code_before >> 56 == 0x5d && code >> 56 == 0x41) ||
        (u32)code == 0xc3028541)
        return 0;
    return first_three == 0xa73b49 || first_three == 0x673b49 ||
                   (code & 0xff00000000ffffULL) == 0xc300000000870fULL || (u8)code == 0xc3
               ? 0
               : -1;
}

/* It begins with: mov %eax, -guard(%rsp); push %rbp; mov %rsp, %rbp; sub $size, %rsp. */
SHARED_INLINE int hotspot_prologue_depth(u64 code, u64 code_before)
{
    u32 first_three = code & 0xffffff;

    if (first_three == 0x248489 || (u8)code == 0x55)
        return 0;
    if (first_three == 0xec8b48)
        return 8;
    if (!hotspot_code_makes_room(code))
        return -1;
    return code_before >> 56 == 0x55 || code_before >> 32 == 0xec8b4855 ? 8 : 0;
}

/* Where V8's interpreter keeps its bytecode and its position in that. */
#define V8_REGISTER_BYTECODE 12
#define V8_REGISTER_POSITION 9

#define V8_CODE_ALIGNMENT 64

/* A regular expression is the ninth argument of its code, this far above the frame pointer. */
#define V8_REGEXP_ARGUMENT 32

/* Takes the code before a return address: mov (%r15,%reg,8), %rcx; call *%rcx. */
SHARED_INLINE bool v8_code_calls_bytecode(u64 code_before)
{
    return (code_before >> 16 & 0xffff00ffffffULL) == 0xd1ff000c8b4bULL;
}

/* Likewise for any call. One through a table of builtins is: call *offset(%r13). */
SHARED_INLINE bool v8_code_ends_in_call(u64 code_before, u64 return_address)
{
    return code_ends_in_call(code_before, return_address) ||
           (code_before >> 8 & 0xffffff) == 0x95ff41;
}

/* Baseline code starts: xor %ebx, %ebx or mov $size, %ebx; mov $bytecode, %r12; call. This takes
 * the code from the start of the second. */
#define V8_PROLOGUE_CALL_SIZE 15

SHARED_INLINE bool v8_code_calls_prologue(u64 code, u64 return_address)
{
    return (u16)code == 0xbc49 && (return_address % 64 == 17 || return_address % 64 == 20);
}

/* push %rbp; mov %rsp, %rbp */
SHARED_INLINE bool v8_code_pushes_frame(u64 code)
{
    return (u32)code == 0xe5894855;
}

/* A function that was given more arguments than it names drops them too. After its frame:
 * cmp $count, %reg; jg 1f; ret $size; 1: pop %return; lea (%rsp,%reg,8), %rsp; push %return; ret.
 * This gives the register while the return address is in it, or -1. */
SHARED_INLINE int v8_return_address_register(u64 code)
{
    if ((code & 0x3ffffd) == 0x248d48)
        code >>= code >> 22 & 1 ? 40 : 32;
    if ((code & 0xfff8) == 0xc350)
        return (int)(0x76453120 >> 4 * (code & 7) & 15);
    return (code & 0xfff8ff) == 0xc35041 ? (int)(8 + (code >> 8 & 7)) : -1;
}

/* As code_frameless_depth(), also for the rest of those instructions. `next` has the eight bytes
 * after `code`. */
SHARED_INLINE int v8_frameless_depth(u64 code, u64 next)
{
    const u64 first = code, after_pop = code >> ((u8)code == 0x41 ? 8 : 0);

    if ((after_pop & 0x3ffffdf8) == 0x248d4858)
        return 0;
    if ((code & 0xf8fffe) == 0xf88348)
        code = next << 32 | code >> 32;
    if ((code & 0xffffff) == 0xc2037f || (u8)code == 0xc2 ||
        (code & 0xffffffffffffffULL) == 0xc2000000038f0fULL)
        return 0;
    return (u8)first == 0x55 && !v8_code_pushes_frame(first) ? -1 : code_frameless_depth(first);
}

/* Optimised code ends in one call of this size for each place where it can be deoptimised. */
#define V8_EXIT_SIZE 4

/* How far from its own start a far jump leads, with a condition or without; 0 for anything else. */
SHARED_INLINE s32 v8_jump_distance(u64 code)
{
    if ((code & 0xf0ff) == 0x800f)
        return (s32)((u32)(code >> 16) + 6);
    return (u8)code == 0xe9 ? (s32)((u32)(code >> 8) + 5) : 0;
}

/* Likewise for a jump with no condition, near or far, as at the end of a loop. */
SHARED_INLINE s32 v8_loop_distance(u64 code)
{
    return (u8)code == 0xeb ? (s8)(code >> 8) + 2 : (u8)code == 0xe9 ? v8_jump_distance(code) : 0;
}
