/* What the Pony walker and hooks need to know about one program. */
#pragma once

#include "types.h"

#define PONY_SIZE_CLASSES 5
#define PONY_CHUNK_LISTS (2 * PONY_SIZE_CLASSES + 1) /* small with room, small and full, large */
#define PONY_BLOCK_SIZE 1024
#define PONY_MIN_OBJECT_SIZE 32
#define PONY_CHUNK_WORDS 6
#define PONY_ACTOR_QUEUE_TAIL 16
#define PONY_ACTOR_HEAP 64
#define PONY_FIRST_SYSTEM_MESSAGE 0xffffff00U
#define PONY_MAX_CALLS 72
#define PONY_MAX_RUNNERS 4

enum pony_phase {
    PONY_MISC = 1,
    PONY_APP,
    PONY_SYSTEM,
    PONY_GC_MARK,
    PONY_GC_SWEEP,
    PONY_SCHEDULER_MESSAGE,
    PONY_HELPER, /* no phase: the call that it makes tells */
};

/* A function record's address is a phase, or the linked address of a type's dispatch function. */
#define PONY_LABEL_IN_BRACKETS 8

enum pony_hook {
    PONY_HOOK_CREATE,
    PONY_HOOK_DESTROY,
    PONY_HOOK_ALLOC_SMALL,
    PONY_HOOK_ALLOC_LARGE,
    PONY_HOOK_REALLOC,
    PONY_HOOK_GC,
    PONY_HOOK_SEND,
    PONY_HOOK_RECEIVE,
};

/* Offsets in bytes, but for those of a chunk, which are in words. */
struct pony_layout {
    s32 scheduler_variable; /* from the thread pointer */
    u32 code_start;         /* as linked */
    u32 code_size;
    u16 scheduler_current;
    u16 scheduler_mutes;
    u16 scheduler_size;
    u16 heap_used; /* from the actor */
    u16 actor_gc;
    u16 type_dispatch;
    u8 small_slots;
    u8 small_next;
    u8 large_size;
    u8 large_next;
};

struct pony_config {
    u64 bias;
    struct pony_layout layout;
    u32 runners[PONY_MAX_RUNNERS]; /* where ponyint_actor_run returns to, as linked */
    u32 message_code[2][2];        /* offset and size of what reads a scheduler's messages */
    u32 calls[PONY_MAX_CALLS];     /* where its calls return to, times 8, plus their phase */
};

/* As the runtime's own statistics count them. */
struct pony_heap {
    u64 used;
    u64 allocated;
    u64 objects;
    u64 in_objects; /* the part of `used` without the chunks' headers */
};

/* What the runtime's pool takes for a size. */
SHARED_INLINE u64 pony_pooled(u64 size)
{
    u64 below = (size - 1) | (PONY_MIN_OBJECT_SIZE - 1);

    if (!size || size > 1 << 20)
        return (size + PONY_BLOCK_SIZE - 1) & -(u64)PONY_BLOCK_SIZE;
    below |= below >> 1, below |= below >> 2, below |= below >> 4, below |= below >> 8;
    return (below | below >> 16) + 1;
}

/* Adds a chunk from one of the lists, and returns the next. A set bit is a free slot. */
SHARED_INLINE u64 pony_add_chunk(struct pony_heap *heap, const struct pony_layout *layout, u64 list,
                                 const u64 words[8])
{
    bool is_large = list == PONY_CHUNK_LISTS - 1;
    u64 next = (is_large ? layout->large_next : layout->small_next) % 8, header = 8 * (next + 1);
    u64 size = is_large ? words[layout->large_size % 8]
                        : (u64)PONY_MIN_OBJECT_SIZE << list % PONY_SIZE_CLASSES;
    u64 unused = __builtin_popcount((u32)words[layout->small_slots % 8]);
    u64 objects = is_large ? 1 : PONY_BLOCK_SIZE / size - unused;

    heap->objects += objects;
    heap->in_objects += objects * size;
    heap->used += header + objects * size;
    heap->allocated += pony_pooled(header) + (is_large ? pony_pooled(size) : PONY_BLOCK_SIZE);
    return words[next];
}
