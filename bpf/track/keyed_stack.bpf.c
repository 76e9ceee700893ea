#include "track/keyed_stack.h"

GLOBAL int capture_claim(void)
{
    u32 index = 2 * bpf_get_smp_processor_id();

    for (int attempt = 0; attempt < 2 + SPARE_CAPTURES; attempt++) {
        u32 key = index + attempt;
        struct pooled_capture *pooled = bpf_map_lookup_elem(&pooled_captures, &key);

        if (pooled && !__sync_val_compare_and_swap(&pooled->is_taken, 0, 1))
            return (int)key;
    }
    return -1;
}

GLOBAL u64 capture_send_once(struct capture *capture, struct thread_state *thread)
{
    if (!capture || !thread)
        return 0;

    struct sample_record *sample = &capture->sample;
    u64 key = hash_mix(capture->hash, sample->thread.start_time + sample->thread.tid);

    key = hash_mix(hash_mix(key, sample->thread.image), sample->flags);
    key = hash_mix(hash_mix(key, sample->context), sample->phase);
    key = hash_mix(key, sample->native_status * WALK_STATUS_COUNT + sample->script_status);
    /* The rest of a deferred stack is not known, so it equals no other. */
    if (sample->native_status == WALK_DEFERRED)
        key = hash_mix(key, sample->time);
    sample->key = key |= 1;
    thread->place = sample->place;
    thread->awaits_gil = sample->flags & SAMPLE_AWAITS_GIL;
    thread->place_label = sample->context;
    if (!function_was_sent(key) && capture_send(capture, thread))
        function_mark_sent(key);
    return key;
}
