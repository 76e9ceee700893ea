/* Shadow stacks: the calls that probes have seen enter and not yet return.
 *
 * Each context has one, as has each thread for the time outside contexts. Only the thread that is
 * running a stack writes it, from a probe. A tick may interrupt that, so it adds and removes
 * nothing. */
#pragma once

#include "track/maps.h"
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
    u16 flags;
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
    struct function_record name_record;
    struct memory_piece name_piece;
    struct probe_name name;
};

DEFINE_HASH(probe_threads, struct thread_key, struct probe_thread, MAX_THREADS);
DEFINE_HASH(shadow_stacks, u64, struct shadow_stack, MAX_SHADOW_STACKS);
DEFINE_HASH(shadow_chunks, u64, struct shadow_chunk, 2 * MAX_SHADOW_STACKS);
DEFINE_ARRAY(probe_counters, BPF_MAP_TYPE_PERCPU_ARRAY, struct probe_counters, 1);

extern volatile struct probe_control probe_control;

/* A bit for each section whose frames were seen to outlive the native frame that entered them. */
extern u64 flat_sections;

#define count_probe(field, amount) count_in(probe_counters, field, amount)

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

SHARED_INLINE struct shadow_entry *shadow_entry_at(const struct shadow_stack *stack, u32 index)
{
    u64 key = shadow_chunk_key(stack, index);
    struct shadow_chunk *chunk = bpf_map_lookup_elem(&shadow_chunks, &key);

    return chunk ? &chunk->entries[index % SHADOW_CHUNK_SIZE] : NULL;
}

SHARED_INLINE struct shadow_entry *shadow_top(const struct shadow_stack *stack)
{
    return stack->depth ? shadow_entry_at(stack, stack->depth - 1) : NULL;
}

/* Whether the entry's anchor says anything about the native stack that runs now. */
SHARED_INLINE bool shadow_is_anchored(const struct shadow_stack *stack,
                                      const struct shadow_entry *entry, u32 index)
{
    return entry->pairing == PAIR_BY_CALL ||
           (entry->pairing == PAIR_BY_STACK && index >= stack->anchored_from &&
            !(flat_sections >> (entry->section % MAX_PROBE_SECTIONS) & 1));
}

/* Whether a native call is over, although its return was not seen: the stack has shrunk past it,
 * or has grown over it again. */
SHARED_INLINE bool call_has_ended(u64 anchor, u64 return_address, u64 stack_pointer)
{
    return anchor <= stack_pointer || read_target_word(anchor - 8) != return_address;
}

/* On a signal handler's own stack, the stack pointer says nothing about the frames it left. */
SHARED_INLINE u64 comparable_stack_pointer(u64 stack_pointer)
{
    struct task_struct *task = bpf_get_current_task_btf();

    return stack_pointer - task->sas_ss_sp <= task->sas_ss_size ? 0 : stack_pointer;
}

SHARED_INLINE struct scope *scope_top(struct scopes *scopes)
{
    return scopes->depth ? &scopes->items[(scopes->depth - 1) % MAX_NESTED_SCOPES] : NULL;
}

SHARED_INLINE u64 scope_label(struct scopes *scopes)
{
    const struct scope *scope = scope_top(scopes);

    return scope ? scope->label : 0;
}

/* The innermost phase, past those whose call has ended unseen. */
u64 shadow_phase(struct probe_thread *thread, u64 stack_pointer);

/* The fields of struct probe_counters that say why a frame ended without its return. */
enum drop_reason {
    DROP_UNWOUND,
    DROP_ABANDONED,
    DROP_AT_EXIT,
    DROP_AT_END,
};

/* Returns the new entry's index plus one, or 0 if there is no room. */
int shadow_push(struct shadow_stack *stack, const struct shadow_entry *entry);
int shadow_pop(struct shadow_stack *stack, u64 now);
int shadow_drop(struct shadow_stack *stack, u32 depth, u64 now, u32 reason);

/* Drops all its frames, and frees it. */
int shadow_close(u64 id, u64 now, u32 reason);

/* Makes another stack the thread's running one. */
int shadow_switch(struct probe_thread *thread, u64 id);

/* For a thread that exits or executes another program. */
int shadow_end_thread(const struct thread_key *key);

/* Counts a call, and returns the key of its path. */
u64 calls_begin(struct probe_thread *thread, u64 parent, u64 function, u64 native_stack);
int calls_end(const struct shadow_entry *entry, u64 total_ns);
