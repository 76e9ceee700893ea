/* Finds and sends the names of contexts and phases. */
#include "walk/script.h"
#include "walk/shadow.h"

GLOBAL u64 label_send(const struct thread_key *thread, u32 runtime, u64 address)
{
    NOT_NULL(thread);

    u64 key = hash_mix(hash_mix(thread->image, runtime), address) | 1;
    struct function_record record = {.type = RECORD_FUNCTION,
                                     .runtime = runtime,
                                     .thread = *thread,
                                     .key = key,
                                     .address = address};

    if (!function_was_sent(key) && send_record(&record, sizeof(record), true))
        function_mark_sent(key);
    return key;
}

GLOBAL u64 label_send_text(const struct thread_key *thread, u32 runtime, u64 address,
                           struct text_label *scratch)
{
    if (!thread || !scratch || !address)
        return 0;

    long size = read_target_text(&scratch->text, sizeof(scratch->text), address);

    if (size <= 1)
        return 0;

    u64 key = text_hash(runtime, &scratch->text, size) | 1;

    if (function_was_sent(key))
        return key;
    scratch->record = (struct function_record){.type = RECORD_FUNCTION,
                                               .runtime = runtime,
                                               .thread = *thread,
                                               .key = key,
                                               .address = address};
    scratch->piece = (struct memory_piece){address, size};

    u64 total = __builtin_offsetof(struct text_label, text) + ((size + 7) & -8ULL);

    opaque(total);
    if (total <= sizeof(*scratch) && send_record(scratch, total, false))
        function_mark_sent(key);
    return key;
}

GLOBAL u64 shadow_phase(struct probe_thread *thread, u64 stack_pointer)
{
    for (u32 i = MAX_NESTED_SCOPES; thread && i--;) {
        const struct scope *phase = &thread->phases.items[i];

        if (i < thread->phases.depth &&
            (phase->pairing != PAIR_BY_CALL ||
             !call_has_ended(phase->anchor, phase->return_address, stack_pointer)))
            return phase->label;
    }
    return 0;
}
