/* Finds what a stripped file has no symbol for, by what its code refers to. */
#pragma once

#include "binary/unwind_table.h"

#define MAX_OPERANDS 64

struct memory_operand {
    u64 value; /* a linked address, or a displacement from a register */
    bool is_address;
    u16 size; /* in bytes; 0 if only its address is taken */
};

struct memory_operands {
    struct memory_operand all[MAX_OPERANDS];
    size_t count;
    s64 thread_local;      /* the first, from the thread pointer; 0 if the code does not tell it */
    u64 thread_local_slot; /* in a library: the address of the word that has that */
    u32 first_callee;      /* the offset that its first direct call, or a jump out of it, goes to */
};

/* These are empty if there is no such function. */
struct code_range code_of_symbol(const struct elf_file *file, const char *name);

/* The part that the compiler moved out of a large function, as unlikely to run. */
struct code_range code_cold_part(const struct elf_file *file, const struct unwind_table *table,
                                 struct code_range hot);

/* The address of the first operand past `after` that refers to `address`, or 0. Start with 0. */
u64 code_next_reference(const struct elf_file *file, u64 address, u64 after);

/* Likewise, an address within a direct call. */
u64 code_next_call(struct elf_span code, u64 callee, u64 after);

/* The largest function that takes the address of this C string. */
struct code_range code_using_text(const struct elf_file *file, const struct unwind_table *table,
                                  const char *text);

/* The function that the longest table of labels points into, as a threaded interpreter has. */
struct code_range code_with_most_labels(const struct elf_file *file,
                                        const struct unwind_table *table, size_t at_least);

/* The functions that call `callee` directly. Returns how many were stored. */
size_t code_callers(const struct elf_file *file, const struct unwind_table *table, u32 callee,
                    struct code_range *callers, size_t capacity);

/* The first of a function's, in order, but for those on the stack and in thread-local storage. */
struct memory_operands code_operands(const struct elf_file *file, struct code_range function);
