#include "uprobe/counting.h"
#include "track/sampler.h"
#include "track/target.h"

static u64 last_serial;

DEFINE_ARRAY(shared_answers, BPF_MAP_TYPE_ARRAY, struct shared_answer, SHARED_ANSWERS);

GLOBAL int counting_begin_thread(void)
{
    u32 tid = bpf_get_current_pid_tgid();

    return !settings.features.statistics || !bpf_map_update_elem(&countings, &tid, zeros, BPF_ANY);
}

GLOBAL int counting_end_thread(void)
{
    u32 tid = bpf_get_current_pid_tgid();

    if (settings.features.statistics)
        bpf_map_delete_elem(&countings, &tid);
    return 0;
}

GLOBAL u64 context_open(u64 image, const struct context_place *place, u64 label)
{
    NOT_NULL(place);

    struct context_key key = {image, place->id};
    struct context_state *state = find_or_add(&contexts, &key);

    if (!state) {
        count(untracked_contexts, 1);
        return 0;
    }
    if (!state->serial ||
        (place->serial ? state->serial != place->serial : label != state->label)) {
        /* In place: a literal would take half of the stack. */
        __builtin_memset(state, 0, sizeof(*state));
        state->serial = place->serial ?: __sync_fetch_and_add(&last_serial, 1) + 1;
        state->label = label;
        state->runtime = place->runtime;
    }
    return state->serial;
}

GLOBAL int context_set_heap(u64 image, u64 id, u64 size)
{
    struct context_state *state = size ? context_find(image, id) : NULL;

    if (state)
        state->heap_bytes = size;
    if (state && size > state->peak_bytes)
        state->peak_bytes = size;
    return 0;
}

GLOBAL u64 context_read_heap(struct probe_thread *thread)
{
    struct counting *counting = thread && thread->contexts.depth ? counting_now() : NULL;

    if (!counting)
        return 0;

    const struct open_context *context =
        &counting->contexts[(thread->contexts.depth - 1) % MAX_NESTED_SCOPES];
    u64 width = context->heap_width, size = 0;

    opaque(width);
    if (!context->heap_address || width > sizeof(size) ||
        !read_target(&size, width, context->heap_address))
        return 0;
    context_set_heap(thread->key.image, context->id, size + 1);
    return size + 1;
}

GLOBAL int context_close(struct probe_thread *thread, struct counting *counting, u64 id)
{
    NOT_NULL(thread && counting);

    struct context_key key = {thread->key.image, id};
    const struct context_state *state = bpf_map_lookup_elem(&contexts, &key);
    struct context_record *record = &counting->record;

    counting->closing = id;
    for (int depth = 0; depth < MAX_NESTED_SCOPES; depth++)
        if (counting->contexts[depth].id == id)
            counting->contexts[depth] = (struct open_context){0};
    if (!state)
        return 0;
    record->type = RECORD_CONTEXT;
    record->thread = thread->key;
    record->id = id;
    record->state = *state;
    bpf_map_delete_elem(&contexts, &key);
    if (!send_record(record, sizeof(*record), false))
        count(lost_reports, 1);
    record->allocated_bytes = record->objects = 0;
    return 0;
}

GLOBAL int counting_add(struct probe_thread *thread, u32 slot, u64 amount)
{
    struct counting *counting = counting_now();
    u64 index = slot;

    opaque(index);
    if (!thread || !counting || index >= COUNTER_SLOTS)
        return 0;

    struct thread_state *state = target_thread(thread->key);

    counting->pending[index] += amount;
    counting->has_pending = true;
    if (state)
        state->counts[THREAD_FIRST_SLOT + index] += amount;
    return 0;
}

GLOBAL int counting_needs_stack(void)
{
    return settings.features.statistics &&
           (settings.features.counter_stacks || (attached_runtimes & ~(1ULL << RUNTIME_probes)));
}

GLOBAL int counting_enter_slot(struct probe_thread *thread, struct counting *counting, u32 index)
{
    NOT_NULL(thread && counting);

    u64 slot = index % COUNTER_SLOTS, amount = counting->pending[slot];
    struct context_state *context = context_find(thread->key.image, counting->place.id);
    struct tally *tally =
        settings.features.counter_stacks
            ? tally_of(&thread->key, hash_mix(tally_key(&thread->key, counting->stack), slot))
            : NULL;

    counting->pending[slot] = 0;
    if (context)
        __sync_fetch_and_add(&context->counters[slot], amount);
    if (tally) {
        tally->values[TALLY_COUNTED] += amount;
        tally->counted_stack = counting->stack;
        tally->counted_slot = slot;
    }
    return 0;
}

/* The program checks the sequence and the ticket, so an answer that two threads want is retried. */
GLOBAL int counting_answer(struct probe_thread *thread, struct counting *counting)
{
    u32 index = counting ? counting->ticket % SHARED_ANSWERS : 0;
    struct shared_answer *answer = bpf_map_lookup_elem(&shared_answers, &index);

    if (!thread || !counting || !answer || probe_control.asking_pid != thread->key.pid)
        return 0;

    const struct thread_state *state = target_thread(thread->key);
    const struct context_state *context = context_find(thread->key.image, counting->place.id);

    u64 sequence = answer->sequence & ~1ULL;

    if (!state ||
        __sync_val_compare_and_swap(&answer->sequence, sequence, sequence + 1) != sequence)
        return 0;
    answer->ticket = counting->ticket;
    answer->counted_slots = probe_control.counted_slots;
    answer->has_context = context != NULL;
    __builtin_memcpy(answer->thread, &state->counts[THREAD_FIRST_SLOT], sizeof(answer->thread));
    if (context)
        __builtin_memcpy(answer->context, context->counters, sizeof(answer->context));
    __sync_fetch_and_add(&answer->sequence, 1);
    return 0;
}

GLOBAL int counting_find_place(struct probe_thread *thread, struct counting *counting)
{
    NOT_NULL(thread && counting);

    const struct thread_state *state = counting->has_stack ? target_thread(thread->key) : NULL;
    const struct open_context *open =
        &counting->contexts[(thread->contexts.depth - 1) % MAX_NESTED_SCOPES];

    if (!state) {
        counting->place.id = thread->contexts.depth ? open->id : 0;
    } else if (state->place.id && !(state->place.has_own_heap && counting->is_malloc)) {
        counting->place = state->place;
        context_open(thread->key.image, &counting->place, state->place_label);
    } else {
        counting->place.id = 0;
    }
    return 0;
}

GLOBAL int counting_enter(struct probe_thread *thread, struct counting *counting)
{
    NOT_NULL(thread && counting);
    if (!counting->has_place)
        counting_find_place(thread, counting);

    for (u32 slot = 0; slot < COUNTER_SLOTS; slot++)
        if (counting->pending[slot])
            counting_enter_slot(thread, counting, slot);
    if (counting->ticket)
        counting_answer(thread, counting);
    counting->ticket = 0;
    counting->has_pending = false;
    counting->has_place = counting->has_stack = counting->is_malloc = false;
    return 0;
}

GLOBAL int place_in_context(struct sample_record *sample, u64 id, u32 runtime, int has_own_heap)
{
    const struct counting *counting = counting_now();

    if (!sample || (counting && counting->closing == id && !context_find(sample->thread.image, id)))
        return 0;

    struct context_place *place = &sample->place;

    *place = (struct context_place){id, 0, runtime, has_own_heap};
    place->serial = context_open(sample->thread.image, place, sample->context);
    place->id = place->serial ? id : 0;
    return 0;
}

GLOBAL int place_in_probed_context(struct sample_record *sample, struct probe_thread *thread)
{
    const struct counting *counting = counting_now();

    if (!sample || !thread || !counting)
        return 0;

    const struct open_context *open =
        &counting->contexts[(thread->contexts.depth - 1) % MAX_NESTED_SCOPES];

    if (open->serial)
        sample->place = (struct context_place){open->id, open->serial, RUNTIME_probes, false};
    sample->heap_bytes = context_read_heap(thread) ?: sample->heap_bytes;
    return 0;
}

GLOBAL u64 open_context_label(u64 image, u64 id)
{
    const struct context_state *open = context_find(image, id);

    return open ? open->label : 0;
}
