#include "profile/prefixes.h"

const struct branch *prefixes_add(struct prefixes *tree, const u32 *stack, u32 depth)
{
    u32 parent = TABLE_NONE, shared = 0;

    tree->forks.value_size = sizeof(u32);
    while (shared < depth) {
        bool is_new;
        u32 *next = table_put(&tree->forks, (u32[]){parent, shared, stack[shared]}, sizeof(u32[3]),
                              &is_new);

        if (is_new) {
            *next = tree->branches.count;
            break;
        }
        parent = *next;

        const struct branch *branch = &tree->branches.items[parent];
        const u32 *frame = &tree->frames.items[branch->first];

        while (shared < MIN(depth, branch->shared + branch->count) && stack[shared] == *frame++)
            shared++;
    }
    array_push(&tree->branches, {parent, shared, depth - shared, tree->frames.count});
    for (u32 i = shared; i < depth; i++)
        array_push(&tree->frames, stack[i]);
    return &tree->branches.items[tree->branches.count - 1];
}

void prefixes_free(struct prefixes *tree)
{
    array_free(&tree->branches);
    array_free(&tree->frames);
    table_free(&tree->forks);
}
