/* Names V8's functions, and finds the lines of their scripts. */
#pragma once

#include "runtime/v8/objects.h"

#define V8_NO_POSITION (-1)
#define V8_SCRIPT_FUNCTIONS 88
#define V8_MAX_NAMED_VARIABLES 75 /* from here on a scope has one table for their names */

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

/* These take a SharedFunctionInfo. The first two return 0 if it has none. */
u64 v8_script_of(struct v8 v8, u64 shared);
u64 v8_bytecode_of(struct v8 v8, u64 shared);
void v8_read_name(struct v8 v8, u64 shared, struct buffer *name);

void v8_read_file_name(struct v8 v8, u64 script, struct buffer *file);

/* A function's scope has, after its variables: its name, the slot of that in its context, and the
 * name that the parser has inferred from an assignment. */
u32 v8_scope_count(struct v8 v8, u64 scope);
u64 v8_scope_after_variables(struct v8 v8, u64 scope, u32 index);

/* As V8_FACT_IDENTITY; 0 if it is not a function with a script. */
u64 v8_identify(struct v8 v8, u64 shared);

/* The function with that identity, wherever it has been moved. 0 if it has been collected. */
u64 v8_find_function(struct v8 v8, u64 isolate, u64 identity);

/* The first gives it the line of one character, or none. The second gives it a line for each place
 * in its bytecode. `serial` is the isolate's. */
bool v8_read_function_at(struct v8 v8, u64 serial, u64 shared, s32 character,
                         struct script_function *function);
bool v8_read_interpreted(struct v8 v8, u64 serial, u64 shared, struct script_function *function);
