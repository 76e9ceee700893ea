/* A file's unwind rules by offset, and where its functions start. */
#pragma once

#include "base/table.h"
#include "binary/elf_file.h"
#include "unwind.h"

/* The distinct rules of all files. Rule 0 is RULE_NONE. A zeroed set is empty. */
struct unwind_rules {
    struct table table;
    u64 dropped; /* rows whose rule found no room */
};

struct code_range {
    u32 offset;
    u32 size;
};

struct unwind_table {
    ARRAY(struct unwind_row) rows;      /* the first is at offset 0 */
    ARRAY(struct code_range) functions; /* but for Go's */
};

/* From .eh_frame, else Go's or a Native Image's own table, else the .debug_frame of `debug`, or if
 * that is null, of the file. */
void unwind_table_build(struct unwind_table *table, const struct elf_file *file,
                        const struct elf_file *debug, struct unwind_rules *rules);

/* Rows are added in order. */
void unwind_table_add_row(struct unwind_table *table, struct unwind_rules *rules, u32 offset,
                          const struct unwind_rule *rule);

/* Makes its rows refer to other rules, which get those of `from`. Frees `from`. */
void unwind_table_move_rules(struct unwind_table *table, struct unwind_rules *from,
                             struct unwind_rules *to);
void unwind_table_free(struct unwind_table *table);

const struct unwind_rule *unwind_table_rule(const struct unwind_table *table,
                                            const struct unwind_rules *rules, u32 offset);

/* Null if no CFI covers the offset. */
const struct code_range *unwind_table_function(const struct unwind_table *table, u32 offset);
