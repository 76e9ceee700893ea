/* Finds the symbols and DWARF that were split off a file. */
#pragma once

#include "binary/elf_file.h"

/* Opens an absolute path as the target sees it, or returns null. */
typedef struct elf_file *elf_opener_fn(void *context, const char *path);

struct debug_files {
    struct elf_file *separate; /* by build id or .gnu_debuglink */
    struct elf_file *shared;   /* what dwz moved out of the DWARF */
};

/* `path` is where the target has `file`. Those not found stay null. */
void debug_files_find(struct debug_files *found, const struct elf_file *file, const char *path,
                      elf_opener_fn *open_elf, void *context);

/* Opens the debug file that has this build id, or returns null. */
typedef struct elf_file *debug_fetcher_fn(void *context, const char *build_id);

/* Gets those that are still missing by their build ids. `file` may be null. */
void debug_files_fetch(struct debug_files *found, const struct elf_file *file, const char *build_id,
                       debug_fetcher_fn *fetch, void *context);
void debug_files_close(struct debug_files *files);

/* The compressed symbol table in .gnu_debugdata, known as MiniDebugInfo. Null if there is none. */
struct elf_file *debug_file_embedded(const struct elf_file *file);
