/* The table from which a Native Image's own collector and exceptions learn its methods, the sizes
 * of their frames, and their calls. Stripping leaves it in the file. */
#pragma once

#include "binary/svm/heap.h"

/* A zeroed one has no code. */
struct svm_code {
    const struct elf_file *file;
    struct svm_heap heap;
    u64 address;
    u32 size;
    struct reader index, entries, frames;
    u64 name_tables;      /* the first of the fields that refer to them */
    bool has_result_byte; /* in each entry at which deoptimised code can be entered */
};

/* An entry stands at each method, after each call, and once in each stretch that the index has. */
struct svm_entry {
    struct reader rest;
    u32 offset, next_offset; /* in the code */
    u32 frame_size;          /* with the return address */
    u32 frames;              /* an offset in `frames` */
    bool starts_method;
    bool is_called_from_c;
    bool has_frames;
    bool follows_call;
};

/* Returns false if the file is no Native Image, or if its table has an unknown format. */
bool svm_code_read(struct svm_code *code, const struct elf_file *file);

/* The first call of svm_next_entry() gives one that is at or before the offset. That returns false
 * after the last. */
struct svm_entry svm_entries_from(const struct svm_code *code, u32 offset);
bool svm_next_entry(const struct svm_code *code, struct svm_entry *entry);

/* The first entry of the method that holds the offset. */
bool svm_find_method(const struct svm_code *code, u32 offset, struct svm_entry *entry);
