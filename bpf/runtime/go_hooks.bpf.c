/* Runs where Go's allocator gives up a span that it has taken small objects from, and where it
 * makes a large object. */
#include "runtime/go.h"
#include "uprobe/actions.h"
#include "walk/script.h"

#define SPAN_NEXT_SLOT 48
#define MAX_SPAN_SLOTS 1024
#define GO_PAGE_BYTES 8192

static __always_inline u64 count_ones(u64 bits)
{
    bits -= bits >> 1 & 0x5555555555555555;
    bits = (bits & 0x3333333333333333) + (bits >> 2 & 0x3333333333333333);
    return ((bits + (bits >> 4)) & 0x0f0f0f0f0f0f0f0f) * 0x0101010101010101 >> 56;
}

/* How many objects a span has handed out: the slots below `next_slot` that the last collection left
 * free. */
static __always_inline u64 count_taken(u64 marks, u64 next_slot)
{
    u64 taken = next_slot;

#pragma clang loop unroll(disable)
    for (u64 first = 0; first < MAX_SPAN_SLOTS; first += 64) {
        opaque(next_slot); /* or the two bounds become one that the verifier cannot follow */
        if (first >= next_slot)
            break;

        u64 word = read_target_word(marks + first / 8);

        taken -= count_ones(next_slot - first >= 64 ? word : word << (first - next_slot) % 64);
    }
    return taken;
}

GLOBAL int go_allocation_hook(struct probe_thread *thread, const struct probe_action *action)
{
    NOT_NULL(thread && action);

    const struct go_span_layout *layout = (const struct go_span_layout *)action->words;
    struct managed_allocation *found = &thread->allocation.managed;
    u64 given = thread->event.registers[GO_ARGUMENT_REGISTER(1)];

    if (action->hook == GO_HOOK_LARGE_OBJECT) {
        found->bytes = found->object_size = (given + GO_PAGE_BYTES - 1) & -(u64)GO_PAGE_BYTES;
        return 0;
    }

    u64 next_slot = (u16)read_target_word(given + SPAN_NEXT_SLOT);

    opaque(next_slot);
    if (next_slot > MAX_SPAN_SLOTS)
        return 0;
    found->object_size = read_target_word(given + layout->object_size);
    found->bytes =
        found->object_size * count_taken(read_target_word(given + layout->marks), next_slot);
    /* Only the collector takes a span away before it is full. */
    found->is_of_other_code = next_slot != (u16)read_target_word(given + layout->slot_count);
    return 0;
}
