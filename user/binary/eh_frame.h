/* Splits a file's .eh_frame or .debug_frame into its records: one for each function. */
#pragma once

#include "base/reader.h"
#include "base/table.h"
#include "binary/elf_file.h"

/* What several functions share: a CIE. */
struct cfi_common {
    struct reader instructions;
    u64 code_alignment;
    s64 data_alignment;
    u64 return_register;
    u8 address_encoding;
    bool has_augmentation;
    bool is_signal;
    bool is_valid;
};

/* An FDE. */
struct cfi_function {
    u64 address;
    u32 size;
    u32 instructions_size;
    const u8 *instructions;
    const struct cfi_common *common;
};

struct eh_frame {
    ARRAY(struct cfi_function) functions; /* by address */
    struct table commons;
    bool is_for_debuggers; /* it is .debug_frame */
    u8 *inflated;
};

/* A damaged record is left out. */
void eh_frame_read(struct eh_frame *frame, const struct elf_file *file);
void debug_frame_read(struct eh_frame *frame, const struct elf_file *file);
void eh_frame_free(struct eh_frame *frame);
