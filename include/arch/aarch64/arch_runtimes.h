/* What the runtimes' own code looks like on arm64. `code` is the eight bytes at an instruction. */
#pragma once

#include "arch.h"

/* Each has NAME_step, for code that it generates. The others' is left by its frame pointer. */
#define FOR_EACH_COMPILING_RUNTIME(X) X(hotspot) X(v8)

/* These runtimes have not been tested on arm64. */
#define REFUSED_RUNTIMES                                                                           \
    (1U << RUNTIME_native_image | 1U << RUNTIME_pony | 1U << RUNTIME_starlark |                    \
     1U << RUNTIME_truffle)
#define OLDEST_JAVA 17
#define NEWEST_NODE 20

/* How much of a frame may hold the registers that it has saved, which GCC puts at its bottom. */
#define SAVED_REGISTERS_SIZE 256
#define SAVES_REGISTERS_AT_BOTTOM true
#define JMP_BUF_SIZE 312

/* Where PHP's evaluator keeps its frame and its operation. */
#define PHP_REGISTER_FRAME 27
#define PHP_REGISTER_OPERATION 28

/* In HotSpot's interpreter. The caller's stack pointer is there until the frame is built; from
 * Java 20 it is in the second. */
#define HOTSPOT_REGISTER_METHOD 12
#define HOTSPOT_REGISTER_CALLER_SP 13
#define HOTSPOT_REGISTER_LATER_CALLER_SP 19
#define HOTSPOT_REGISTER_BYTECODE 22

/* Below the frame pointer of one of its frames. */
#define HOTSPOT_SLOT_CALLER_SP 8
#define HOTSPOT_SLOT_METHOD 24
#define HOTSPOT_SLOT_LOCALS 64
#define HOTSPOT_SLOT_BYTECODE 72

/* Generated code keeps its JavaThread here. The stub that calls Java has it in its frame. */
#define HOTSPOT_REGISTER_THREAD 28
#define HOTSPOT_CALL_STUB_THREAD (-8)

/* The number that a scope has for the frame pointer. */
#define HOTSPOT_LOCATION_FRAME_POINTER 58

/* The frame that runs a virtual thread is a ContinuationEntry and a saved frame pointer. A register
 * has the room that is made for the frames that come back. */
#define HOTSPOT_ENTRY_PARENT 8
#define HOTSPOT_ENTRY_CONTINUATION 16
#define HOTSPOT_ENTRY_FRAME_SIZE 80
#define HOTSPOT_YIELD_FRAME_SIZE 16
#define HOTSPOT_REGISTER_THAWED_SIZE 9

/* The interpreter returns with: and sp, xN, #-16, or mov sp, xN. This gives that register, or -1.
 */
SHARED_INLINE int hotspot_register_that_becomes_sp(u32 instruction)
{
    return (instruction & 0xfffffc1f) == 0x927cec1f || (instruction & 0xfffffc1f) == 0x9100001f
               ? (int)(instruction >> 5 & 31)
               : -1;
}

/* A frame's record is stored before anything could be mistaken for it. */
SHARED_INLINE bool hotspot_code_saves_frame_pointer(u64 code __attribute__((unused)))
{
    return false;
}

/* What compiled code has pushed for a call of the JVM's own code, by the code that this returns to.
 */
SHARED_INLINE u64 hotspot_pushed_for_call(u64 code)
{
    return instruction_moves_stack(code) == 16 && !instruction_loads_record(code) ? 16 : 0;
}

/* Where V8's interpreter keeps its bytecode and its position in that. */
#define V8_REGISTER_BYTECODE 20
#define V8_REGISTER_POSITION 19

#define V8_CODE_ALIGNMENT 32

/* A regular expression is the ninth argument of its code, this far above the frame pointer. */
#define V8_REGEXP_ARGUMENT 96

/* Takes the code before a return address: ldr x2, [x21, xN]; blr x2. */
SHARED_INLINE bool v8_code_calls_bytecode(u64 code_before)
{
    return (code_before & 0xffffffffffe0efffULL) == 0xd63f0040f8606aa2ULL;
}

SHARED_INLINE bool v8_code_ends_in_call(u64 code_before, u64 return_address)
{
    return code_ends_in_call(code_before, return_address);
}

/* Optimised code ends in one call of this size for each check that can fail. */
#define V8_EXIT_SIZE 4

/* How far from its own start a jump with no condition leads; 0 for anything else. */
SHARED_INLINE s32 v8_loop_distance(u64 code)
{
    return (code & 0xfc000000) == 0x14000000 ? (s32)(4 * signed_bits(code, 0, 26)) : 0;
}

/* Likewise, with a condition or without. */
SHARED_INLINE s32 v8_jump_distance(u64 code)
{
    if ((code & 0xff000010) == 0x54000000 || (code & 0x7e000000) == 0x34000000)
        return (s32)(4 * signed_bits(code, 5, 19));
    return (code & 0x7e000000) == 0x36000000 ? (s32)(4 * signed_bits(code, 5, 14))
                                             : v8_loop_distance(code);
}
