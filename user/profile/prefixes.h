/* A tree of stacks that share their beginnings. It has a branch for each stack and not a node for
 * each frame, as a large profile has tens of millions of those. */
#pragma once

#include "base/table.h"

/* What one stack adds to those before it. Branches are numbered in the order of their stacks. */
struct branch {
    u32 parent; /* the first branch that has its last shared frame; TABLE_NONE if it shares none */
    u32 shared; /* frames, which come before its own */
    u32 count;  /* of its own */
    u32 first;  /* of those, in `frames` */
};

struct prefixes {
    ARRAY(struct branch) branches;
    ARRAY(u32) frames;
    struct table forks; /* from a parent, a depth and the frame there, to a branch */
};

/* `stack` is from the root on. The result is valid until the next call. */
const struct branch *prefixes_add(struct prefixes *tree, const u32 *stack, u32 depth);
void prefixes_free(struct prefixes *tree);
