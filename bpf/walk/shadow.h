/* Reads the shadow stacks that probes keep. */
#pragma once

#include "walk/world.h"

SHARED_INLINE struct shadow_entry *shadow_entry_at(const struct shadow_stack *stack, u32 index)
{
    struct shadow_chunk *chunk = find_shadow_chunk(shadow_chunk_key(stack, index));

    return chunk ? &chunk->entries[index % SHADOW_CHUNK_SIZE] : NULL;
}

/* Whether the entry's anchor says anything about the native stack that runs now. */
SHARED_INLINE bool shadow_is_anchored(const struct shadow_stack *stack,
                                      const struct shadow_entry *entry, u32 index)
{
    return entry->pairing == PAIR_BY_CALL ||
           (entry->pairing == PAIR_BY_STACK && index >= stack->anchored_from &&
            !(find_probe_control()->flat_sections >> (entry->section % MAX_PROBE_SECTIONS) & 1));
}

/* The return address of the call with this anchor, or 0 where a call leaves none on the stack. */
SHARED_INLINE u64 call_mark(u64 anchor)
{
    return HAS_LINK_REGISTER ? 0 : read_target_word(RETURN_SLOT(anchor));
}

/* Whether a native call is over, although its return was not seen: the stack has shrunk past it,
 * or has grown over it again. */
SHARED_INLINE bool call_has_ended(u64 anchor, u64 return_address, u64 stack_pointer)
{
    return anchor <= stack_pointer || call_mark(anchor) != return_address;
}

/* The innermost phase, past those whose call has ended unseen. */
u64 shadow_phase(struct probe_thread *thread, u64 stack_pointer);
