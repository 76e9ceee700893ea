/* Function names by address, from every symbol table that a file has. */
#pragma once

#include "binary/elf_file.h"

struct symbols {
    ARRAY(struct elf_symbol) functions; /* by address, one for each */
    ARRAY(char *) stub_names;
    struct elf_file *embedded; /* MiniDebugInfo */
};

/* `debug` may be null. The names point into the files. */
void symbols_read(struct symbols *symbols, const struct elf_file *file,
                  const struct elf_file *debug);
void symbols_free(struct symbols *symbols);

/* A symbol without a size, as hand-written assembly has, counts if it is not before `floor`. */
const struct elf_symbol *symbols_find(const struct symbols *symbols, u64 address, u64 floor);
