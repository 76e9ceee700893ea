/* The linker's stubs have no symbols. Each is named after the function that it jumps to. */
#pragma once

#include "binary/cfi.h"

typedef void plt_stub_fn(void *context, u64 address, u64 size, const char *target);

void plt_each_stub(const struct elf_file *file, plt_stub_fn *visit, void *context);

/* Returns the size of the stub there. `slot` is the one that it jumps through, or 0. */
size_t plt_stub_at(struct elf_span stubs, const char *section, size_t at, u64 *slot);

/* GNU ld describes its stubs, but lld does not. These are the rules that it would write. */
void plt_rules(const char *section, u32 size, cfi_row_fn *add_row, void *context);
