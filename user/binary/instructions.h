/* Where a function can be probed. A probe replaces the first byte of an instruction; anywhere else
 * it would corrupt the program. So what does not decode beyond doubt is refused. */
#pragma once

#include "binary/symbols.h"
#include "binary/unwind_table.h"

#define NOT_CODE "its bytes are not all instructions, so a probe could corrupt it"

struct code_view {
    const struct elf_file *file;
    const struct unwind_table *unwind;
    const struct unwind_rules *rules;
    const struct symbols *symbols;
};

enum site_kind {
    SITE_PLAIN,
    SITE_RETURN,
    SITE_TAIL_CALL,
    SITE_LOOP_BACK,
};

struct code_site {
    u32 offset;
    enum site_kind kind;
    int condition; /* of a conditional jump, or -1 */
    bool is_stepped;
};

struct code_sites {
    ARRAY(struct code_site) sites;
};

/* All of these return null, or why it cannot be done. Offsets are in the file. */

const char *code_function_at(const struct code_view *code, u32 offset, struct code_range *function);

/* The instruction at `offset`, which must be the start of one. */
const char *code_site_at(const struct code_view *code, struct code_range function, u32 offset,
                         struct code_site *site);

/* An instruction that runs once for each call, with the `kept` registers (a bit for each), and what
 * they point to, as the caller left them. If it is not the first, the stack pointer may have moved;
 * the unwind table says how far.
 */
const char *code_entry_site(const struct code_view *code, struct code_range function, bool is_go,
                            register_mask kept, struct code_site *site);

/* Every instruction that leaves the function, or that jumps back to `entry` or before. */
const char *code_exit_sites(const struct code_view *code, struct code_range function, u32 entry,
                            struct code_sites *exits);
