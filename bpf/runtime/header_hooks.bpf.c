/* Runs at the empty functions of tracer.h, and copies what is about to be gone. */
#include "runtime/header_walker.h"
#include "track/current_stack.h"
#include "uprobe/counting.h"

static __always_inline void begin_report(struct capture *capture)
{
    add_counter_names(capture, walker_of(capture)->root, walker_of(capture)->counter_count);
}

GLOBAL int header_add_context(struct capture *capture, u64 address, int must_be_open)
{
    NOT_NULL(capture);

    struct walker *walker = walker_of(capture);

    if (!read_target(&walker->context, sizeof(walker->context), address) ||
        (must_be_open && !walker->context.is_open))
        return 0;
    function_add_memory(&capture->script, address,
                        sizeof(walker->context) + 8 * walker->counter_count);
    return header_add_text(capture, walker->context.name);
}

GLOBAL int header_report_thread(struct capture *capture, u64 address)
{
    if (!capture || !walker_of(capture)->counter_count)
        return 0;
    begin_report(capture);
    function_add_memory(&capture->script, address,
                        sizeof(struct header_thread) + 8 * walker_of(capture)->counter_count);
    return function_send(capture, 0, address | HEADER_REPORT_THREAD);
}

GLOBAL int header_report_next_chunk(struct capture *capture)
{
    u64 chunk = capture ? walker_of(capture)->cursor : 0;

    if (!capture || !chunk)
        return 1;
    begin_report(capture);
    for (u64 i = 0; i < HEADER_CHUNK_CONTEXTS; i++)
        header_add_context(capture, chunk + 8 + i * HEADER_CONTEXT_SIZE, true);
    function_send(capture, 0, chunk | HEADER_REPORT_CHUNK | HEADER_REPORT_AT_EXIT);
    walker_of(capture)->cursor = read_target_word(chunk);
    return 0;
}

GLOBAL int header_report_next_thread(struct capture *capture)
{
    NOT_NULL(capture);

    struct walker *walker = walker_of(capture);

    if (walker->cursor)
        header_report_thread(capture, walker->cursor);
    else if (walker->bucket == HEADER_THREAD_BUCKETS)
        return 1;
    walker->cursor = read_target_word(walker->cursor ?: walker->root + 8 * walker->bucket++);
    return 0;
}

DEFINE_LOOP(chunks_loop, struct capture, header_report_next_chunk)
DEFINE_LOOP(threads_loop, struct capture, header_report_next_thread)

static __always_inline void report_all(struct capture *capture)
{
    struct walker *walker = walker_of(capture);

    walker->cursor = read_target_word(walker->root + HEADER_CHUNKS_OFFSET);
    bpf_loop(MAX_CONTEXTS / HEADER_CHUNK_CONTEXTS, chunks_loop, &capture, 0);
    walker->cursor = walker->bucket = 0;
    bpf_loop(MAX_THREADS, threads_loop, &capture, 0);
    begin_report(capture);
    function_send(capture, 0, (walker->root + HEADER_COUNTERS_OFFSET) | HEADER_REPORT_AT_EXIT);
}

GLOBAL int header_hook(struct probe_thread *thread, const struct probe_action *action)
{
    struct counting *counting = counting_now();

    if (!thread || !counting)
        return 0;

    u32 event = thread->event.registers[ARGUMENT_REGISTER(0)];
    u64 subject = thread->event.registers[ARGUMENT_REGISTER(2)];

    if (event == HEADER_QUESTION) {
        counting->ticket = subject;
        return 0;
    }

    struct pooled_capture *pooled = LOOKUP(pooled_captures, capture_claim());

    if (!pooled) {
        count(lost_reports, 1);
        return 0;
    }

    struct capture *capture = &pooled->capture;
    struct walker *walker = walker_of(capture);

    capture->sample.thread = thread->key;
    capture->script.runtime = RUNTIME_header;
    walker->root = thread->event.registers[ARGUMENT_REGISTER(1)];
    walker->counter_count =
        (u32)read_target_word(walker->root + HEADER_COUNTERS_OFFSET) % (HEADER_MAX_COUNTERS + 1);
    if (event == HEADER_PUSH) {
        header_label(capture, subject, 0);
    } else if (event == HEADER_THREAD_END) {
        header_report_thread(capture, subject);
    } else if (event == HEADER_EXIT) {
        report_all(capture);
    } else {
        /* First what the kernel has counted for it; the report then ends it. */
        context_close(thread, counting, subject);
        begin_report(capture);
        header_add_context(capture, subject, false);
        function_send(capture, 0, subject | HEADER_REPORT_CLOSED);
    }
    capture_release(pooled);
    return 0;
}
