/* Follows an allocator's calls. A block leaves the map before the allocator can hand it out again,
 * and enters it before the caller can pass it on, so threads cannot race. */
#include "track/sampler.h"
#include "track/target.h"
#include "uprobe/actions.h"
#include "track/bank.h"

DEFINE_HASH(blocks, struct block_key, struct block, MAX_SAMPLED_BLOCKS);

static __always_inline u64 block_address(u64 address, u16 flags)
{
    return flags & ACTION_IS_DESCRIBED ? address | 1ULL << 63 : address;
}

static __always_inline void add_inuse(const struct block *block, s64 sign)
{
    struct tally *tally = LOOKUP(tallies, block->tally);

    if (!tally)
        return;
    __sync_fetch_and_add(&tally->values[TALLY_INUSE_OBJECTS], sign * block->objects);
    __sync_fetch_and_add(&tally->values[TALLY_INUSE_BYTES], sign * block->bytes);
}

/* `removed` may be null. */
GLOBAL int heap_remove(u64 image, u64 address, struct block *removed)
{
    struct block_key key = {image, address};
    const struct block *block = bpf_map_lookup_elem(&blocks, &key);

    if (!block)
        return 0;
    if (removed)
        *removed = *block;
    add_inuse(block, -1);
    bpf_map_delete_elem(&blocks, &key);
    return 0;
}

GLOBAL int heap_insert(u64 image, u64 address, const struct block *given)
{
    NOT_NULL(given);

    struct block_key key = {image, address};
    struct block block = *given;

    /* An arena can be reset without a free for each block. */
    heap_remove(image, address, NULL);
    if (bpf_map_update_elem(&blocks, &key, &block, BPF_ANY))
        count(untracked_blocks, 1);
    else
        add_inuse(&block, 1);
    return 0;
}

/* For an allocation that has succeeded. */
GLOBAL int heap_record(struct probe_thread *thread)
{
    NOT_NULL(thread);

    struct allocation *allocation = &thread->allocation;
    struct thread_state *state = target_thread(thread->key);

    if (state) {
        state->counts[THREAD_ALLOCS]++;
        state->counts[THREAD_ALLOC_BYTES] += allocation->size;
        state->counts[THREAD_FREES] += allocation->old_address != 0;
    }
    struct counting *counting = counting_now();

    if (counting) {
        counting_note(counting, SLOT_ALLOCS, 1);
        counting_note(counting, SLOT_ALLOC_BYTES, allocation->size);
        counting_note(counting, SLOT_FREES, allocation->old_address != 0);
        counting->stack = allocation->stack;
        counting->has_stack = counting_needs_stack();
        counting->is_malloc = true;
    }
    if (!allocation->weight)
        return 0;

    struct block block = {
        .tally = in_active_bank(tally_key(&thread->key, allocation->stack)),
        .objects = sampler_count(allocation->weight, allocation->size ?: 1),
        .bytes = allocation->size ? allocation->weight : 0,
    };
    struct tally *tally = tally_of(&thread->key, block.tally);

    if (!tally)
        return 0;
    count(heap_samples, 1);
    tally->values[TALLY_ALLOC_OBJECTS] += block.objects;
    tally->values[TALLY_ALLOC_BYTES] += block.bytes;
    if (allocation->address && !(allocation->flags & ACTION_IS_UNFREED))
        heap_insert(thread->key.image, block_address(allocation->address, allocation->flags),
                    &block);
    return 0;
}

/* Whether the hit is inside the open allocation, or in a function that it has jumped to. */
static __always_inline bool is_nested(const struct allocation *open,
                                      const struct probe_event *event)
{
    return open->anchor && (open->anchor != event->anchor || open->entered_at != event->pc) &&
           !call_has_ended(open->anchor, open->return_address, RETURN_SLOT(event->anchor));
}

static __always_inline void enter(struct probe_thread *thread, const struct probe_action *action)
{
    struct allocation *allocation = &thread->allocation;
    const struct probe_event *event = &thread->event;
    bool is_whole = action->flags & ACTION_IS_WHOLE;
    u64 address = result_value(thread, action, RESULT_ADDRESS);

    if (is_nested(allocation, event) || (result_is_given(action, RESULT_ADDRESS) && !address))
        return;
    if (result_failed(thread, action, RESULT_SIZE))
        count_probe(unreadable, 1);
    if (allocation->anchor)
        count(unfinished_allocations, 1);
    allocation->anchor = is_whole ? 0 : event->anchor;
    allocation->return_address = is_whole ? 0 : read_target_word(RETURN_SLOT(event->anchor));
    allocation->entered_at = event->pc;
    allocation->size = result_value(thread, action, RESULT_SIZE);
    allocation->slot = result_value(thread, action, RESULT_SLOT);
    allocation->address = address;
    allocation->old_address = result_value(thread, action, RESULT_OLD_ADDRESS);
    allocation->old.tally = 0;
    allocation->flags = action->flags;
    allocation->sample_flags = action->flags & ACTION_AT_START ? SAMPLE_AT_ENTRY : 0;
    if (settings.features.heap)
        allocation->weight = sampler_weigh(&thread->heap_sampler, allocation->size ?: 1,
                                           settings.features.heap_sample);
    allocation->wants_stack = allocation->weight || counting_needs_stack();
    if (allocation->old_address)
        heap_remove(thread->key.image, allocation->old_address, &allocation->old);
    if (is_whole && !allocation->wants_stack)
        heap_record(thread);
}

static __always_inline void count_free(struct probe_thread *thread)
{
    struct thread_state *state = target_thread(thread->key);
    struct counting *counting = counting_now();

    if (state)
        state->counts[THREAD_FREES]++;
    if (state && counting) {
        counting_note(counting, SLOT_FREES, 1);
        counting->is_malloc = true;
    }
}

static __always_inline void leave(struct probe_thread *thread, const struct probe_action *action)
{
    struct allocation *allocation = &thread->allocation;
    u64 result = result_value(thread, action, RESULT_ADDRESS);

    if (allocation->anchor != thread->event.anchor)
        return;
    allocation->anchor = 0;
    if (allocation->slot)
        result = (u32)result ? 0 : read_target_word(allocation->slot);
    allocation->address = result;
    /* In a very short function, enter and return are one hit, and the stack is still to come. */
    if (result && !allocation->wants_stack)
        heap_record(thread);
    if (!result)
        allocation->wants_stack = false;
    if (!result && !allocation->size && allocation->old_address)
        count_free(thread);
    if (!result && allocation->size && allocation->old.tally)
        heap_insert(thread->key.image, allocation->old_address, &allocation->old);
}

static __always_inline void release(struct probe_thread *thread, const struct probe_action *action)
{
    u64 address = result_value(thread, action, RESULT_ADDRESS);

    if (result_failed(thread, action, RESULT_ADDRESS))
        count_probe(unreadable, 1);
    if (!address)
        return;
    heap_remove(thread->key.image, block_address(address, action->flags), NULL);

    /* One call may reach several probed functions, as delete does free. */
    bool is_repeated =
        thread->last_freed == address || is_nested(&thread->allocation, &thread->event);

    thread->last_freed = address;
    if (!is_repeated)
        count_free(thread);
}

GLOBAL int heap_act(struct probe_thread *thread, const struct probe_action *action)
{
    NOT_NULL(thread && action);
    if (action->kind == ACTION_FREE) {
        release(thread, action);
        return 0;
    }
    thread->last_freed = 0;
    if (action->kind == ACTION_ALLOC_ENTER)
        enter(thread, action);
    else
        leave(thread, action);
    return 0;
}

GLOBAL int heap_stack_taken(struct probe_thread *thread, u64 stack)
{
    NOT_NULL(thread);
    thread->allocation.wants_stack = false;
    thread->allocation.stack = stack;
    return thread->allocation.anchor ? 0 : heap_record(thread);
}
