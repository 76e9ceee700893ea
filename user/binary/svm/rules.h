/* Unwind rules for the methods of a Native Image. */
#pragma once

#include "binary/cfi.h"
#include "binary/svm/code.h"

struct svm_method {
    u64 address;
    u32 size;
    u32 frame_size;
    bool is_called_from_c;
    bool has_calls;
};

struct svm_methods {
    ARRAY(struct svm_method) all; /* by address */
};

/* There are none unless the file is a Native Image of a known format. */
void svm_list_methods(struct svm_methods *methods, const struct elf_file *file);

void svm_rules(const struct elf_file *file, const struct svm_method *method, cfi_row_fn *emit,
               void *context);
