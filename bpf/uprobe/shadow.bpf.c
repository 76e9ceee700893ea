#include "uprobe/shadow.h"

volatile struct probe_control probe_control;

_Static_assert(sizeof(struct probe_thread) <= sizeof(zeros), "too large");
_Static_assert(sizeof(struct call_times) <= sizeof(zeros), "too large");

static __always_inline u64 stack_clock(const struct shadow_stack *stack, u64 now)
{
    return (stack->paused_at ? stack->paused_at : now) - stack->paused_ns;
}

GLOBAL int shadow_push(struct shadow_stack *stack, const struct shadow_entry *entry)
{
    NOT_NULL(stack && entry);

    u32 index = stack->depth;
    u64 key = shadow_chunk_key(stack, index);
    struct shadow_chunk *chunk =
        stack->untracked || index == MAX_SHADOW_DEPTH ? NULL : find_or_add(&shadow_chunks, &key);

    if (!chunk) {
        stack->untracked++;
        count_probe(without_room, 1);
        return 0;
    }
    if (index / SHADOW_CHUNK_SIZE == stack->chunk_count)
        stack->chunk_count++;
    chunk->entries[index % SHADOW_CHUNK_SIZE] = *entry;
    chunk->entries[index % SHADOW_CHUNK_SIZE].start_ns = stack_clock(stack, entry->start_ns);
    barrier(); /* a tick must not see the entry before it is whole */
    stack->depth = index + 1;
    return (int)index + 1;
}

GLOBAL int shadow_pop(struct shadow_stack *stack, u64 now)
{
    const struct shadow_entry *entry = stack ? shadow_top(stack) : NULL;

    if (!entry)
        return 1;
    stack->depth--;
    stack->untracked = 0;
    if (stack->anchored_from > stack->depth)
        stack->anchored_from = stack->depth;
    if (settings.features.count_calls) {
        u64 total_ns = stack_clock(stack, now) - entry->start_ns;
        struct shadow_entry *caller = shadow_top(stack);

        if (caller)
            caller->children_ns += total_ns;
        calls_end(entry, total_ns);
        if (settings.features.call_slices)
            calls_send_slice(entry->path, now, total_ns);
    }
    return 0;
}

struct dropping {
    struct shadow_stack *stack;
    u64 now;
};

static long pop_one(u32 turn, struct dropping *dropping)
{
    return shadow_pop(dropping->stack, dropping->now) != 0;
}

GLOBAL int shadow_drop(struct shadow_stack *stack, u32 depth, u64 now, u32 reason)
{
    struct dropping dropping = {stack, now};

    if (!stack || stack->depth <= depth)
        return 0;

    u32 dropped = stack->depth - depth;

    bpf_loop(dropped, pop_one, &dropping, 0);
    if (reason == DROP_UNWOUND)
        count_probe(unwound, dropped);
    else if (reason == DROP_ABANDONED)
        count_probe(abandoned, dropped);
    else if (reason == DROP_AT_EXIT)
        count_probe(open_at_exit, dropped);
    else
        count_probe(open_at_end, dropped);
    return 0;
}

static long delete_chunk(u32 turn, u64 *id)
{
    u64 key = *id + turn;

    bpf_map_delete_elem(&shadow_chunks, &key);
    return 0;
}

static __always_inline void delete_stack(u64 id, u32 chunk_count)
{
    bpf_loop(chunk_count, delete_chunk, &id, 0);
    bpf_map_delete_elem(&shadow_stacks, &id);
}

GLOBAL int shadow_close(u64 id, u64 now, u32 reason)
{
    struct shadow_stack *stack = find_shadow_stack(id);

    if (!stack)
        return 0;
    shadow_drop(stack, 0, now, reason);
    delete_stack(id, stack->chunk_count);
    return 0;
}

GLOBAL int shadow_switch(struct probe_thread *thread, u64 id)
{
    if (!thread || thread->stack == id)
        return 0;

    u64 now = thread->event.now, old_id = thread->stack;
    struct shadow_stack *old = find_shadow_stack(old_id);
    struct shadow_stack *next = find_shadow_stack(id);

    thread->stack = id;
    if (next && next->paused_at) {
        next->paused_ns += now - next->paused_at;
        next->paused_at = 0;
    }
    /* An empty stack has nothing to remember, so a million idle contexts take no room. */
    if (old && !old->depth && old_id != thread->own_stack)
        delete_stack(old_id, old->chunk_count);
    else if (old)
        old->paused_at = now;
    return 0;
}

GLOBAL int shadow_end_thread(const struct thread_key *given)
{
    NOT_NULL(given);

    struct thread_key key = *given; /* 6.1 takes no argument's memory as a key */
    struct probe_thread *thread = find_probe_thread(key);

    if (!thread)
        return 0;

    u64 now = clock_now();

    shadow_close(thread->stack, now, DROP_AT_EXIT);
    shadow_close(thread->own_stack, now, DROP_AT_EXIT);
    bpf_map_delete_elem(&probe_threads, &key);
    return 0;
}

/* For the end of a recording: the calls that are still open have taken time too. */
SEC("syscall")
int query_close_stack(struct stack_query *query)
{
    return shadow_close(query->stack, clock_now(), DROP_AT_END);
}
