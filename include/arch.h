/* The architecture that the tracer is built for, and what follows from its facts. */
#pragma once

#include "arch_code.h"

/* No page is smaller. The kernel's own may be larger. */
#define SMALLEST_PAGE_SIZE 4096

/* A probe at a function's start may lie this far in, past instructions that cannot be probed. */
#define MAX_SKIPPED_CODE 64

#define HAS_LINK_REGISTER (CALL_PUSHES == 0)

/* Where a frame has its return address if that is at its top, given the caller's stack pointer. */
#define RETURN_SLOT(caller_sp) ((caller_sp)-8)
#define CALLER_SP(return_slot) ((return_slot) + 8)

/* An address in the frame of the function that has this stack pointer. Where a call pushes nothing,
 * a function may have no frame, and is then taken to have one word. */
#define IN_OWN_FRAME(sp) ((sp) - (8 - CALL_PUSHES))

/* A bit for each general register. */
typedef u32 register_mask;

#define ALL_REGISTERS ((register_mask)((1ULL << REGISTER_COUNT) - 1))

/* The registers that pass a call's first `count` arguments. */
SHARED_INLINE register_mask argument_registers(int count)
{
    register_mask registers = 0;

    while (count--)
        registers |= 1U << ARGUMENT_REGISTER(count);
    return registers;
}
