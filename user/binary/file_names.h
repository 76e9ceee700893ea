/* The functions and lines at the offsets of one file, also after the file has been closed. */
#pragma once

#include "base/table.h"
#include "binary/debug_file.h"
#include "binary/go_table.h"
#include "binary/svm/names.h"
#include "binary/symbols.h"
#include "binary/unwind_table.h"

/* A zeroed one is closed, and has saved nothing. */
struct file_names {
    bool is_open;
    const struct elf_file *elf; /* these three are null if they have nothing true to tell */
    const struct elf_file *debug;
    const struct elf_file *shared_debug;
    const struct unwind_table *unwind;
    struct symbols symbols;
    struct source_map *sources;
    struct go_table go;
    struct svm_names svm;
    struct table saved;
    struct table saved_texts;
};

struct code_names {
    u32 function_start;
    u32 count;      /* at least 1 */
    bool is_hidden; /* the language's own tracebacks leave it out */
    /* From the innermost inlined function out to the real one, which may have no name. */
    struct source_place places[MAX_INLINE_DEPTH];
};

/* Reads the symbols, unless they are read and the files are as they were. `elf` may be null.
 * Without `reads_sources`, names come from symbols alone. */
void file_names_open(struct file_names *names, const char *path, const struct elf_file *elf,
                     const struct debug_files *debug, const struct unwind_table *unwind,
                     bool reads_sources);
void file_names_close(struct file_names *names);
void file_names_free(struct file_names *names);

/* `flags` are a frame's. The texts are valid until the names are closed. */
void file_names_find(struct file_names *names, u32 offset, u16 flags, struct code_names *found);

/* Keeps the answer for this offset beyond the close. */
void file_names_save(struct file_names *names, u32 offset, u16 flags);
