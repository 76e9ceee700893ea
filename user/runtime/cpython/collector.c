/* The collector's lists, which have every object that can hold others. */
#include "runtime/cpython/cpython.h"

#define MAX_REREADS 1000

/* The heads of the lists lie within this much before the collector's statistics. */
#define HEADS_SIZE 128
#define HEAD_ALIGNMENT 4 /* as in Debian's 3.13 */
#define LINK_FLAGS 3ULL
#define LINKS_SIZE 16

static u64 read_link(const struct memory *memory, u64 address)
{
    return memory_word(memory, address) & ~LINK_FLAGS;
}

/* The list changes as it is read. Where two neighbours disagree, both are read anew, and if the
 * first has left the list, the walk goes back to an earlier member. */
static bool walk_list(const struct memory *memory, u64 head, u64 heads, cpython_tracked_fn *visit,
                      void *context)
{
    u64 at = head, earlier[2] = {head, head};

    for (u64 steps = 1, rereads = 0; rereads < MAX_REREADS; steps++) {
        u64 next = read_link(memory, at);

        if (next - heads < HEADS_SIZE)
            return true;
        if (!next || read_link(memory, next + sizeof(u64)) != at) {
            rereads++;
            page_cache_forget(memory->cache);
            at = rereads % 4 < 2 ? at : earlier[rereads % 2];
            continue;
        }
        at = next;
        if (steps % 64 == 0)
            earlier[1] = earlier[0], earlier[0] = at;
        if (!visit(context, at + LINKS_SIZE, steps))
            break;
    }
    return false;
}

bool cpython_each_tracked(const struct cpython_config *config, const struct memory *memory,
                          u64 interpreter, cpython_tracked_fn *visit, void *context)
{
    const struct cpython_offsets *offsets = &config->offsets;
    struct memory live = memory_live(memory);
    u64 end = (offsets->gc_is_global ? config->runtime : interpreter) + offsets->gc_statistics;
    bool is_whole = true;

    /* The oldest first, as a container tends to be older than what it holds. */
    for (u64 head = end - LINKS_SIZE; head >= end - HEADS_SIZE && head < end;
         head -= HEAD_ALIGNMENT) {
        u64 first = read_link(&live, head);

        if (first && read_link(&live, first + sizeof(u64)) == head)
            is_whole &= walk_list(memory, head, end - HEADS_SIZE, visit, context);
    }
    return is_whole;
}
