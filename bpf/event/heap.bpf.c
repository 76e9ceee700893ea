/* Follows an allocator's calls. A block leaves the map before the allocator can hand it out again,
 * and enters it before the caller can pass it on, so threads cannot race. */
#include "track/sampler.h"
#include "track/target.h"
#include "uprobe/actions.h"
#include "track/bank.h"

#define SITE_SLOTS 1024

/* In a window, so many calls of each site get a stack, and after that about half as many each time
 * that their number doubles. */
#define FIRST_SITE_SAMPLES 8

/* The calls for one size, from one place, at one depth of the stack. */
struct site {
    u64 window;
    u64 calls; /* in that window */
    struct sampler sampler;
};

DEFINE_HASH(blocks, struct block_key, struct block, MAX_SAMPLED_BLOCKS);
DEFINE_ARRAY(sites, BPF_MAP_TYPE_PERCPU_ARRAY, struct site, SITE_SLOTS);
DEFINE_ARRAY(named_kinds, BPF_MAP_TYPE_ARRAY, u64, SITE_SLOTS);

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

/* Forgets the sampled block at an address, if there is one, and copies it to `removed` unless that
 * is null. */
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

/* The tracer must read a new kind's name while the process is there. */
static __always_inline bool is_new_kind(u64 image, u64 kind)
{
    u64 key = hash_mix(image, kind), *slot = LOOKUP(named_kinds, key % SITE_SLOTS);

    return kind && slot && __sync_lock_test_and_set(slot, key) != key;
}

GLOBAL int heap_send(struct probe_thread *thread)
{
    NOT_NULL(thread);

    const struct allocation *allocation = &thread->allocation;
    struct block_record record = {
        RECORD_BLOCK,          allocation->runtime,     allocation->managed.bytes != 0,
        .thread = thread->key, allocation->window,      thread->event.now,
        allocation->stack,     allocation->address,     allocation->size,
        allocation->weight,    allocation->managed.kind};

    count(heap_samples, 1);
    if (!send_record(&record, sizeof(record), is_new_kind(thread->key.image, record.kind)))
        count(lost_blocks, 1);
    return 0;
}

#define RUN_ALLOCATION_HOOK(name)                                                                  \
    if (action->runtime == RUNTIME_##name)                                                         \
        name##_allocation_hook(thread, action);

GLOBAL int heap_take_slow_path(struct probe_thread *thread, const struct probe_action *action)
{
    NOT_NULL(thread && action);

    struct allocation *allocation = &thread->allocation;
    bool is_windowed = probe_control.windowed_probes == WINDOWED_SLOW_PATHS;

    *allocation =
        (struct allocation){.window = is_windowed ? probe_control.window : 0,
                            .runtime = action->runtime,
                            .sample_flags = action->flags & ACTION_AT_START ? SAMPLE_AT_ENTRY : 0};
    if (is_windowed && !allocation->window)
        return 0;
    FOR_EACH_ALLOCATING_RUNTIME(RUN_ALLOCATION_HOOK)
    allocation->size = allocation->managed.object_size;
    allocation->weight = sampler_weigh(&thread->heap_sampler, allocation->managed.bytes,
                                       settings.features.heap_sample);
    allocation->wants_stack = allocation->weight && !allocation->managed.is_of_other_code;
    return allocation->weight && !allocation->wants_stack ? heap_send(thread) : 0;
}

/* Sampling by bytes would miss a small leak beside much garbage in so short a time. */
GLOBAL u64 heap_weigh_in_window(struct probe_thread *thread)
{
    NOT_NULL(thread);

    const struct allocation *allocation = &thread->allocation;
    /* Sizes fall into classes as durations do. */
    u64 key = hash_mix(hash_mix(allocation->return_address, thread->event.anchor),
                       duration_bucket(allocation->size));
    struct site *site = LOOKUP(sites, key % SITE_SLOTS);

    if (!site)
        return 0;
    if (site->window != allocation->window)
        *site = (struct site){.window = allocation->window};
    return sampler_weigh(&site->sampler, 1, site->calls++ / (FIRST_SITE_SAMPLES / 2)) *
           (allocation->size ?: 1);
}

/* For an allocation that has succeeded. */
GLOBAL int heap_record(struct probe_thread *thread)
{
    NOT_NULL(thread);

    struct allocation *allocation = &thread->allocation;

    if (allocation->managed.bytes)
        return heap_send(thread);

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
    /* The free of the block that had this address may have come between two windows. */
    if (allocation->window)
        heap_remove(thread->key.image, block_address(allocation->address, allocation->flags), NULL);
    if (!allocation->weight)
        return 0;

    struct block block = {BLOCK_IS_FROM_WINDOW, .time = thread->event.now};

    if (allocation->window) {
        heap_send(thread);
        /* The tracer adds up a window's samples. The map has the block only to show its free. */
        if (allocation->address && !(allocation->flags & (ACTION_IS_UNFREED | ACTION_IS_DESCRIBED)))
            heap_insert(thread->key.image, allocation->address, &block);
        return 0;
    }
    block.tally = in_active_bank(tally_key(&thread->key, allocation->stack));
    block.objects = sampler_count(allocation->weight, allocation->size ?: 1);
    block.bytes = allocation->size ? allocation->weight : 0;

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
    allocation->return_address = is_whole ? 0 : call_mark(event->anchor);
    allocation->entered_at = event->pc;
    allocation->size = result_value(thread, action, RESULT_SIZE);
    allocation->slot = result_value(thread, action, RESULT_SLOT);
    allocation->address = address;
    allocation->old_address = result_value(thread, action, RESULT_OLD_ADDRESS);
    allocation->old.tally = 0;
    allocation->managed = (struct managed_allocation){0};
    allocation->flags = action->flags;
    allocation->sample_flags = action->flags & ACTION_AT_START ? SAMPLE_AT_ENTRY : 0;
    if (settings.features.heap && allocation->window)
        allocation->weight = heap_weigh_in_window(thread);
    else if (settings.features.heap)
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

    u64 window = probe_control.window;

    /* A call that began in an earlier window has ended unseen. */
    if (thread->allocation.window != window)
        thread->allocation.anchor = 0;
    thread->allocation.window = window;
    if (probe_control.windowed_probes && !window)
        return 0;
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
