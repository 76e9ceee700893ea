/* Shadow stacks: the calls that probes have seen enter and not yet return.
 *
 * Each context has one, as has each thread for the time outside contexts. Only the thread that is
 * running a stack writes it, from a probe. A tick may interrupt that, so it adds and removes
 * nothing. */
#pragma once

#include "probe.h"

#define SHADOW_CHUNK_SIZE 16
#define EVENT_WINDOW_SIZE 128

struct shadow_entry {
    u64 function;
    u64 path;   /* its struct call_path */
    u64 anchor; /* in Go, counted from the top of the goroutine's stack */
    u64 mark;   /* by pairing: the return address, the id or the depth */
    u64 start_ns;
    u64 children_ns;
    u8 section;
    u8 pairing;
    u8 flags; /* the action's */
    u8 is_looping;
    u8 ticks_found_gone; /* the one field that a tick writes */
};

struct shadow_chunk {
    struct shadow_entry entries[SHADOW_CHUNK_SIZE];
};

struct shadow_stack {
    u64 id;
    u32 depth;
    u32 untracked; /* calls above `depth` that found no room */
    u32 chunk_count;
    u32 anchored_from;  /* entries below this were made before it last moved between threads */
    u64 level_sections; /* a bit for each that was seen to return no deeper than it entered */
    /* Its clock stands still while it does not run. */
    u64 paused_at;
    u64 paused_ns;
};

/* A context or a phase that a thread is in. */
struct scope {
    u64 label;
    u64 anchor;
    u64 return_address;
    u64 outer_stack; /* a context's: the one to go back to */
    u64 heap_bytes;  /* plus one; 0 if unknown */
    u32 section;
    u32 pairing;
};

struct scopes {
    u32 depth;
    u32 untracked;
    struct scope items[MAX_NESTED_SCOPES];
};

/* One hit of a probe. Uprobe programs can be preempted, so their scratch space is per thread. */
struct probe_event {
    u64 now;
    u64 registers[REGISTER_COUNT];
    u64 pc;
    u64 cpu_flags;
    u64 native_stack; /* the key of the stack taken at this hit, or 0 */
    u32 action_id;
    u64 anchor;
    u64 base; /* what anchors count from */
    u64 low;  /* a range of the stack that was unwound starts here, and ends at `anchor` */
    u64 mark;
    u32 section;
    u32 pairing;
    u32 scan;
    u32 match;
    u64 window_address; /* the fields that expressions read are mostly neighbours */
    u64 window[EVENT_WINDOW_SIZE / 8 + 1];
    u64 values[128];
    u8 failed[128];
};

/* The outermost call of an allocator that a thread is in. */
struct allocation {
    u64 anchor; /* 0 if there is none */
    u64 return_address;
    u64 entered_at;
    u64 size;
    u64 slot;
    u64 address;
    u64 weight;
    u64 stack;
    u64 old_address;
    struct block old; /* realloc's, which is put back if it fails */
    u64 window;       /* that it began in, or 0 */
    struct managed_allocation managed;
    u16 flags;
    u8 runtime;
    u8 sample_flags;
    bool wants_stack;
};

struct probe_thread {
    struct thread_key key;
    u64 own_stack;
    u64 stack; /* the one that runs */
    u64 thrown_from;
    struct scopes contexts;
    struct scopes phases;
    struct probe_event event;
    struct allocation allocation;
    struct sampler heap_sampler;
    u64 last_freed;
    u64 entered_allocator_at; /* when its last hit ended, if that began an allocation */
    struct function_record name_record;
    struct memory_piece name_piece;
    struct probe_name name;
};

/* The maps that hold all this, as a walk outside the kernel asks for them. */
enum probe_table {
    PROBE_THREADS,
    SHADOW_STACKS,
    SHADOW_CHUNKS,
};

enum stack_owner {
    OWNER_THREAD = 1,
    OWNER_CONTEXT,
    OWNER_COROUTINE,
    OWNER_GOROUTINE,
};

SHARED_INLINE u64 shadow_stack_id(u64 image, enum stack_owner owner, u64 identity)
{
    return hash_mix(hash_mix(hash_mix(image, 0), owner), identity);
}

SHARED_INLINE u64 shadow_chunk_key(const struct shadow_stack *stack, u32 index)
{
    return stack->id + index / SHADOW_CHUNK_SIZE;
}

SHARED_INLINE struct scope *scope_top(struct scopes *scopes)
{
    return scopes->depth ? &scopes->items[(scopes->depth - 1) % MAX_NESTED_SCOPES] : 0;
}

SHARED_INLINE u64 scope_label(struct scopes *scopes)
{
    const struct scope *scope = scope_top(scopes);

    return scope ? scope->label : 0;
}
