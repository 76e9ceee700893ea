/* Unwind rules for code that comes with none, worked out from its instructions. */
#pragma once

#include "binary/unwind_table.h"

/* Makes the table for one piece of a file, which holds where `own` has RULE_UNDERIVED. */
void derive_rules(struct unwind_table *derived, const struct elf_file *file,
                  const struct unwind_table *own, struct unwind_rules *rules, u32 piece);

enum reach {
    REACH_NEVER,
    REACH_PERHAPS,
    REACH_SURELY,
};

/* Whether code that is entered at `from` can get to `to` by jumps. */
enum reach code_reach(const struct elf_file *file, u32 from, u32 to);

/* The rule at a function's first call or computed jump, from the stack pointer. Its kind is
 * RULE_NONE if that is not known. */
struct unwind_rule rule_after_prologue(const struct elf_file *file, struct code_range function);
