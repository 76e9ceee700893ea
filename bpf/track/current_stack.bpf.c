#include "track/current_stack.h"

volatile u64 removed_files;
volatile u64 attached_runtimes;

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

GLOBAL int capture_begin_current(struct capture *capture, const struct thread_key *thread)
{
    struct task_struct *task = bpf_get_current_task_btf();

    NOT_NULL(capture && thread);
    capture_begin(capture, thread, task_thread_pointer(task));
    /* Inside exec, the name may already be the next program's. */
    if (!task_is_in_exec(task))
        bpf_get_current_comm(capture->sample.comm, sizeof(capture->sample.comm));
    return 0;
}

/* A perf map has no times. Its length tells which of its entries were there at the sample. */
GLOBAL int capture_measure_perf_map(struct capture *capture)
{
    u64 image = capture ? capture->sample.thread.image : 0;
    struct inode **known = bpf_map_lookup_elem(&perf_maps, &image);
    struct inode *inode = known ? *known : NULL;

    if (capture && inode) {
        u64 size = BPF_CORE_READ(inode, i_size);

        capture->sample.perf_map_size = size < PERF_MAP_AS_IT_IS ? size : PERF_MAP_AS_IT_IS - 1;
        capture->hash = hash_mix(capture->hash, capture->sample.perf_map_size);
    }
    return 0;
}

/* Page by page, because one that was never touched cannot be read. It is sent as zeros. */
GLOBAL int stack_copy_page(struct capture *capture)
{
    NOT_NULL(capture);

    struct native_cursor *cursor = &capture->native;
    u64 size = SMALLEST_PAGE_SIZE - cursor->copy_address % SMALLEST_PAGE_SIZE;

    if (cursor->copy_address >= cursor->copy_end || walk_clock_step(&capture->clock) ||
        capture->payload_size + size > SAMPLE_PAYLOAD_SIZE)
        return 1;
    opaque(size);
    if (size > SMALLEST_PAGE_SIZE)
        return 1;
    read_target(capture_end(capture), size, cursor->copy_address);
    capture->payload_size += size;
    cursor->copy_address += size;
    return 0;
}

DEFINE_LOOP(stack_copy_loop, struct capture, stack_copy_page)

/* Appends what user space needs to finish a deferred walk, if the ring can spare the room. */
GLOBAL int capture_copy_stack(struct capture *capture)
{
    struct mapping_info stack = {0};

    NOT_NULL(capture);

    struct native_cursor *cursor = &capture->native;
    struct stack_copy *copy = capture_end(capture);
    u64 sp = cursor->registers.value[REGISTER_SP] & -8ULL;
    u64 first = capture->start.first_stack_pointer;

    copy->registers = cursor->registers;
    copy->first_stack_pointer = first;
    copy->address = cursor->copy_address = (sp - RED_ZONE_SIZE) & -(u64)PEEK_BLOCK_SIZE;
    capture->payload_size += sizeof(*copy);
    if (!ring_is_nearly_full() && mapping_find(sp, &stack, &cursor->scratch)) {
        copy->stack_end = stack.end;
        /* Above a main thread's frames lie only its arguments and environment. */
        cursor->copy_end = first - sp < stack.end - sp ? first : stack.end;
        bpf_loop(SAMPLE_PAYLOAD_SIZE / SMALLEST_PAGE_SIZE + 1, stack_copy_loop, &capture, 0);
    }
    copy->size = cursor->copy_address - copy->address;
    return 0;
}

GLOBAL int capture_send(struct capture *capture, struct thread_state *thread)
{
    NOT_NULL(capture && thread);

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
    return send_record(sample, sizeof(*sample) + size, urgent);
}

GLOBAL u64 capture_send_once(struct capture *capture, struct thread_state *thread)
{
    NOT_NULL(capture && thread);

    struct sample_record *sample = &capture->sample;
    u64 key = sample->key = capture_key(capture);

    thread->place = sample->place;
    thread->awaits_gil = sample->flags & SAMPLE_AWAITS_GIL;
    thread->place_label = sample->context;
    if (!function_was_sent(key) && capture_send(capture, thread))
        function_mark_sent(key);
    return key;
}
