/* Unwind rules for code that comes with none, worked out from its instructions. */
#pragma once

#include "binary/unwind_table.h"

/* Makes the table for one piece of a file, which holds where `own` has RULE_UNDERIVED. */
void derive_rules(struct unwind_table *derived, const struct elf_file *file,
                  const struct unwind_table *own, struct unwind_rules *rules, u32 piece);

/* False only if it is certain that code which is entered at `from` cannot get to `to` without a
 * call. */
bool code_may_reach(const struct elf_file *file, u32 from, u32 to);
