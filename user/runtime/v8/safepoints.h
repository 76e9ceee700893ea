/* What optimised code records at its calls, so that it can be deoptimised there. */
#pragma once

#include "runtime/v8/objects.h"

struct v8_code {
    u64 object;
    u64 data; /* for deoptimisation; baseline code has its bytecode here */
    u64 start;
    u32 size;
    u32 kind;
    bool is_maglev; /* from the quicker of the two optimising compilers */
};

/* In that data, after the function itself. */
enum {
    V8_DATA_INLININGS = 1,
    V8_DATA_FIRST_EXIT = 2,
    V8_DATA_ENTRIES = 5,
};

struct v8_safepoint {
    u32 return_offset; /* 0 if there is none */
    s32 entry;
};

/* When code is deoptimised, the calls that it has open are made to return to its exits. `offset`
 * may be that of such an exit. */
struct v8_safepoint v8_find_safepoint(struct v8 v8, const struct v8_code *code, u32 offset);

/* The nearest calls or checks on either side of an instruction. Either's entry may be -1. */
struct v8_neighbours {
    struct v8_safepoint before, after;
};

struct v8_neighbours v8_find_neighbours(struct v8 v8, const struct v8_code *code, u32 offset);

/* A frame that the interpreter would go on with. */
struct v8_resumed_frame {
    u64 shared;
    s32 bytecode_offset;
};

struct v8_resumed_frames {
    ARRAY(struct v8_resumed_frame) all; /* the outermost first */
};

/* For Maglev's code. Empty if they cannot be read. */
struct v8_resumed_frames v8_read_resumed_frames(struct v8 v8, const struct v8_code *code,
                                                s32 entry);

/* A function among the code's constants. */
u64 v8_literal(struct v8 v8, const struct v8_code *code, s32 index);
