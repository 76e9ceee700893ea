/* Names V8's functions, and finds the lines of their scripts. */
#pragma once

#include "runtime/v8/objects.h"

#define V8_NO_POSITION (-1)

/* An entry of a table of positions. */
struct v8_position {
    u32 code_offset;
    s32 character; /* in the script */
    s32 inlining;  /* the index of the inlined call that it is in, or V8_NO_POSITION */
};

struct v8_positions {
    ARRAY(struct v8_position) all;
};

struct v8_position v8_unpack_position(u64 packed);

/* Empty for a function of Node's own that has not needed them yet. */
struct v8_positions v8_read_positions(struct v8 v8, u64 table);

/* That of the last entry at or before an offset. */
struct v8_position v8_position_at(const struct v8_positions *positions, u32 code_offset);

/* As V8_FACT_IDENTITY; 0 if it is not a function with a script. */
u64 v8_identify(struct v8 v8, u64 shared);

/* The first gives it the line of one character, or none. The second gives it a line for each place
 * in its bytecode. `serial` is the isolate's. */
bool v8_read_function_at(struct v8 v8, u64 serial, u64 shared, s32 character,
                         struct script_function *function);
bool v8_read_interpreted(struct v8 v8, u64 serial, u64 shared, struct script_function *function);
