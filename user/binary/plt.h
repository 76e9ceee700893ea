/* The linker's stubs have no symbols. Each is named after the function that it jumps to. */
#pragma once

#include "binary/elf_file.h"

typedef void plt_stub_fn(void *context, u64 address, u64 size, const char *target);

void plt_each_stub(const struct elf_file *file, plt_stub_fn *visit, void *context);
