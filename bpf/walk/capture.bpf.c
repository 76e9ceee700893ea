#include "walk/capture.h"

GLOBAL int capture_begin(struct capture *capture, const struct thread_key *thread)
{
    if (!capture || !thread)
        return 0;
    capture->payload_size = capture->hash = 0;
    capture->sample = (struct sample_record){
        .type = RECORD_SAMPLE,
        .native_status = WALK_COMPLETE,
        .script_status = WALK_COMPLETE,
        .thread = *thread,
        .time = clock_now(),
        .thread_pointer = target_thread_pointer(),
    };
    walk_clock_start(&capture->clock, capture->sample.time);
    /* Inside exec, the name may already be the next program's. */
    if (!BPF_CORE_READ_BITFIELD_PROBED(bpf_get_current_task_btf(), in_execve))
        bpf_get_current_comm(capture->sample.comm, sizeof(capture->sample.comm));
    return 0;
}

/* Returns 0 if the ring buffer was full. */
GLOBAL int capture_send(struct capture *capture, struct thread_state *thread)
{
    if (!capture || !thread || (settings.reads_sleepers && sleeper.has_missed))
        return 0;

    struct sample_record *sample = &capture->sample;
    u64 size = capture->payload_size;
    bool runs_scripts =
        sample->script_count || (sample->native_count && capture->native.has_generated_code);
    /* A new file, interpreter or interpreter thread must be looked at while it still exists. */
    bool urgent = sample->native_status == WALK_DEFERRED || sample->unattached_runtimes ||
                  (runs_scripts && !thread->announced);

    if (runs_scripts)
        thread->announced = true;
    opaque(size);
    if (size > SAMPLE_PAYLOAD_SIZE)
        return 0;
    return ring_send(sample, sizeof(*sample) + size, urgent);
}
