/* Looks up a rule in the tables that user space built. */
#include "walk/world.h"

DEFINE_HASH(unwind_nodes, u32, struct unwind_node, MAX_UNWIND_NODES);
DEFINE_ARRAY(unwind_rules, BPF_MAP_TYPE_ARRAY, struct unwind_rule, MAX_UNWIND_RULES);

/* The value of the last row that starts at or before `offset`. */
GLOBAL u32 unwind_search_node(u32 node_id, u32 offset)
{
    struct unwind_node *node = bpf_map_lookup_elem(&unwind_nodes, &node_id);
    u64 low = 0, count = UNWIND_NODE_ROWS;

    if (!node)
        return 0;
#pragma unroll
    for (int step = 0; step < UNWIND_NODE_STEPS; step++) {
        u64 half = count / 2;
        u64 above = (u64)offset - node->rows[low + half].offset;

        /* Without a branch, or the verifier follows all 512 ways through the search. */
        opaque(above);
        low += half * (~above >> 63);
        count -= half;
    }
    opaque(low);
    return low < UNWIND_NODE_ROWS ? node->rows[low].value : 0;
}

static __always_inline void search_table(const struct file_state *file, u32 offset,
                                         struct unwind_rule *rule)
{
    u32 value = file->root_node;

    for (u32 level = 0; level < UNWIND_MAX_DEPTH && level < file->depth; level++)
        value = unwind_search_node(value, offset);

    const struct unwind_rule *found = bpf_map_lookup_elem(&unwind_rules, &value);

    *rule = found ? *found : (struct unwind_rule){0};
}

GLOBAL int find_unwind_rule(const struct code_mapping *mapping, u32 offset,
                            struct unwind_rule *rule)
{
    NOT_NULL(mapping && rule);
    search_table(&mapping->file, offset, rule);

    u64 key = derived_piece_key(mapping->info.file_key, offset);
    const struct file_state *piece =
        rule->kind == RULE_UNDERIVED ? bpf_map_lookup_elem(&files, &key) : NULL;

    if (piece)
        search_table(piece, offset, rule);
    return 0;
}
