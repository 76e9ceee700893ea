/* An allocator's functions, as -e heap needs to know them. */
#pragma once

#include "binary/elf_file.h"

struct interpreter;

/* Arguments are counted from 1, and 0 is none. */
struct allocator_function {
    const char *name;
    u8 size;
    u8 count; /* multiplies the size */
    u8 freed;
    u8 slot;      /* where the address goes, if the result is an error number */
    bool is_stem; /* every symbol that starts so */
};

struct allocator {
    /* The first allocates and the second frees. A file that lacks either does not have it. */
    const struct allocator_function *functions;
    size_t function_count;
    const char *const *prefixes; /* that builds put before the names; the last is null */

    /* It has one function, whose address comes with a context's name. */
    bool is_found_in_memory;

    /* Optional. Why probes would miss calls in this file, or null. */
    const char *(*refusal)(const struct elf_file *file, const struct elf_file *debug);

    /* Optional. NAME=VALUE that makes a program in this file use malloc instead, or null. */
    const char *(*bypass)(const struct interpreter *interpreter);
};
