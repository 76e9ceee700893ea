/* The table of functions that Go's runtime keeps for its own tracebacks, from Go 1.18 on. Stripping
 * leaves it in the file. It has names, lines, inlined calls and the sizes of frames. */
#pragma once

#include "binary/source_map.h"

/* A zeroed one has no functions. */
struct go_table {
    const struct elf_file *file;
    u32 function_count;
    bool has_start_lines; /* from Go 1.20 */
    u64 text;             /* the address that functions count from */
    u64 function_data;    /* likewise for their trees of inlined calls */
    struct elf_span names, units, paths, steps, functions;
};

enum go_function_flag {
    GO_IS_ROOT = 1,
    GO_WRITES_STACK_POINTER = 2, /* in ways that the sizes of its frame do not tell */
};

struct go_function {
    const char *name;
    u64 address;
    u32 size;        /* up to the next one */
    u32 frame_sizes; /* this and the next three are for go_steps() */
    u32 paths;
    u32 lines;
    u32 inlined_calls;
    u32 call_tree;
    u32 unit;
    u32 first_line;
    u8 flags;
};

/* A value that changes along a function's code. It is `value` from `start` to `end`. */
struct go_steps {
    struct reader rest;
    u32 start;
    u32 end;
    s32 value;
};

void go_table_read(struct go_table *table, const struct elf_file *file);

/* By address, in order. False if its record is damaged. */
bool go_table_function(const struct go_table *table, u32 index, struct go_function *function);
bool go_table_function_at(const struct go_table *table, u64 address, struct go_function *function);

/* Call go_steps_next() for the first stretch too. It returns false after the last. */
struct go_steps go_steps(const struct go_table *table, u32 offset);
bool go_steps_next(struct go_steps *steps);

/* As source_map_find(). */
size_t go_table_places(const struct go_table *table, const struct go_function *function,
                       u64 address, struct source_place places[MAX_INLINE_DEPTH]);
