/* What the parts of the Ruby runtime share. */
#pragma once

#include "runtime/ruby.h"
#include "runtime/runtime.h"

/* Addresses are as linked. */
struct ruby {
    struct interpreter interpreter;
    struct ruby_layout layout;
    u64 vm_variable;
    u64 symbols_variable;
};

enum ruby_note {
    RUBY_NOTE_SYMBOLS,
};

/* A process's objects. */
struct ruby_heap {
    const struct ruby_config *config;
    const struct memory *memory;
    u64 symbols_variable;
};

static inline struct ruby_heap ruby_heap_of(const struct runtime_instance *instance,
                                            const struct memory *memory)
{
    return (struct ruby_heap){(const struct ruby_config *)instance->config.words, memory,
                              instance->notes[RUBY_NOTE_SYMBOLS]};
}

struct interpreter *ruby_detect(const struct elf_file *file, const struct unwind_table *table);

/* These append, and return false if the object is not of that kind. */
bool ruby_read_text(const struct ruby_heap *heap, u64 string, struct buffer *to);
bool ruby_read_symbol(const struct ruby_heap *heap, u64 id, struct buffer *to);

/* 0 if it is no array, or is shorter. */
u64 ruby_array_item(const struct ruby_heap *heap, u64 array, u64 index);

/* Appends "Class#" or "Class.", if the class has a name. */
void ruby_read_owner(const struct ruby_heap *heap, u64 class, struct buffer *to);

bool ruby_read_code(const struct ruby_heap *heap, u64 address, struct script_function *function);
