/* Walks the frames that a program keeps through tracer.h. */
#include "runtime/header.h"
#include "core/counting.h"
#include "core/keyed_stack.h"

#define FRAMES_AT_ONCE 16
#define COUNTERS_INTERVAL_NS 5000000

struct walker {
    u64 root_index;
    u64 roots[HEADER_MAX_ROOTS];
    u64 thread_address; /* the next record to search */
    struct header_thread thread;
    struct header_context context; /* its depth counts down */
    struct header_frame frames[FRAMES_AT_ONCE];
    u64 frames_are_loaded;
    u64 sent_counters;
    u64 last_file, last_file_hash;
    struct text_block text;
    u64 root, cursor, counter_count, bucket; /* a hook's */
};

_Static_assert(sizeof(struct walker) <= sizeof(((struct script_cursor *)0)->state), "too large");

#define WALKER(capture) ((struct walker *)(capture)->script.state)

/* Strings are told apart by content, as a buffer may be reused. One that is not paged in has
 * never been written to, and its address will do. */
GLOBAL u64 header_hash_text(struct walker *walker, u64 address)
{
    if (!walker)
        return 0;

    long size = read_target_text(&walker->text, sizeof(walker->text), address);

    return size > 0 ? text_hash(0, &walker->text, size - 1) : address;
}

static __always_inline int header_add_text(struct capture *capture, u64 address)
{
    if (!capture || !address)
        return 0;

    struct text_block *text = &WALKER(capture)->text;
    long size = read_target_text(text, sizeof(*text), address);

    return function_add_memory(&capture->script, address, size > 0 ? size : 1);
}

GLOBAL u64 header_label(struct capture *capture, u64 text, u64 context)
{
    if (!capture)
        return 0;

    u64 address = text ? text | HEADER_IS_TEXT : context | HEADER_IS_UNNAMED;
    u64 key =
        script_function_key(capture, 1, text ? header_hash_text(WALKER(capture), text) : context);

    if (!function_is_known(&capture->script, key)) {
        header_add_text(capture, text);
        function_send(capture, key, address);
    }
    return key;
}

static __always_inline void add_counter_names(struct capture *capture, u64 root, u64 count)
{
    function_add_memory(&capture->script, root + HEADER_COUNTERS_OFFSET,
                        offsetof(struct header_counters, items) + count * 64);
}

/* The process may be gone when the tracer next looks, so its counters are sent as they go. */
GLOBAL int header_send_counters(struct capture *capture, u64 root)
{
    if (!capture || capture->sample.time - capture->script.hint < COUNTERS_INTERVAL_NS)
        return 0;

    u64 address = root + HEADER_COUNTERS_OFFSET;
    u64 count = (u32)read_target_word(address);

    if (!count || count > HEADER_MAX_COUNTERS)
        return 0;
    add_counter_names(capture, root, count);
    WALKER(capture)->sent_counters = true;
    return function_send(capture, 0, address);
}

GLOBAL int header_open_root(struct capture *capture, const struct header_config *config)
{
    if (!capture || !config)
        return WALK_BAD_FRAME;

    struct walker *walker = WALKER(capture);
    u64 index = walker->root_index++;

    if (index >= config->count || index >= HEADER_MAX_ROOTS) {
        if (WALKER(capture)->sent_counters)
            capture->script.hint = capture->sample.time;
        return WALK_COMPLETE;
    }

    u64 root = walker->roots[index] = read_target_word(config->root_pointers[index]);

    for (u64 i = 0; i < HEADER_MAX_ROOTS && i < index; i++)
        if (walker->roots[i] == root)
            return WALK_CONTINUE;
    if (root) {
        header_send_counters(capture, root);
        walker->thread_address =
            read_target_word(root + 8 * HEADER_BUCKET(capture->sample.thread_pointer));
    }
    return WALK_CONTINUE;
}

GLOBAL int header_try_thread(struct capture *capture)
{
    if (!capture)
        return WALK_BAD_FRAME;

    struct walker *walker = WALKER(capture);
    struct header_thread *thread = &walker->thread;
    u64 address = walker->thread_address;

    if (!read_target(thread, sizeof(*thread), address))
        return WALK_UNREADABLE;
    walker->thread_address = thread->id == capture->sample.thread_pointer ? 0 : thread->next;
    /* An earlier thread with this id may have left it behind. */
    if (thread->id != capture->sample.thread_pointer || read_target_word(thread->slot) != address)
        return WALK_CONTINUE;

    bool is_own = thread->context == address + offsetof(struct header_thread, own);

    if (is_own)
        walker->context = thread->own;
    else if (!read_target(&walker->context, sizeof(walker->context), thread->context))
        return WALK_UNREADABLE;
    if (!is_own) {
        capture->sample.context = header_label(capture, walker->context.name, thread->context);
        capture->sample.place =
            (struct context_place){thread->context, walker->context.serial, RUNTIME_header, false};
    }
    if (thread->phase)
        capture->sample.phase = header_label(capture, thread->phase, 0);
    if (walker->context.heap_bytes)
        capture->sample.heap_bytes = walker->context.heap_bytes;
    walker->frames_are_loaded = false;
    return walker->context.depth > walker->context.capacity ? WALK_TRUNCATED : WALK_CONTINUE;
}

GLOBAL int header_walk_frame(struct capture *capture)
{
    if (!capture)
        return WALK_BAD_FRAME;

    struct walker *walker = WALKER(capture);
    u64 index = --walker->context.depth, slot = index % FRAMES_AT_ONCE;
    u64 address = walker->context.frames + index * sizeof(struct header_frame);

    if ((!walker->frames_are_loaded || slot == FRAMES_AT_ONCE - 1) &&
        !read_target(walker->frames, (slot + 1) * sizeof(struct header_frame),
                     address - slot * sizeof(struct header_frame)))
        return WALK_UNREADABLE;
    walker->frames_are_loaded = true;

    const struct header_frame *frame = &walker->frames[slot];

    if (frame->file != walker->last_file) {
        walker->last_file = frame->file;
        walker->last_file_hash = header_hash_text(walker, frame->file);
    }

    u64 key = script_function_key(capture, hash_mix(walker->last_file_hash, frame->first_line),
                                  header_hash_text(walker, frame->name));

    if (!function_is_known(&capture->script, key)) {
        function_add_memory(&capture->script, address, sizeof(*frame));
        header_add_text(capture, frame->name);
        header_add_text(capture, frame->file);
        function_send(capture, key, address);
    }

    enum walk_status status = script_add_frame(capture, key, frame->line);

    if (status == WALK_CONTINUE)
        script_mark_entry(
            capture, script_place(capture, frame->stack_pointer, walker->context.stack_pointer), 0);
    return status;
}

GLOBAL int header_begin(struct capture *capture, const struct runtime_config *config)
{
    if (!capture)
        return WALK_BAD_FRAME;

    struct walker *walker = WALKER(capture);

    walker->root_index = walker->thread_address = walker->context.depth = 0;
    walker->last_file = walker->last_file_hash = 0;
    WALKER(capture)->sent_counters = false;
    return WALK_CONTINUE;
}

GLOBAL int header_next(struct capture *capture, const struct runtime_config *config)
{
    if (!capture || !config)
        return WALK_BAD_FRAME;
    if (WALKER(capture)->context.depth)
        return header_walk_frame(capture);
    if (WALKER(capture)->thread_address)
        return header_try_thread(capture);
    return header_open_root(capture, (const struct header_config *)config->words);
}

/* What follows runs at the header's empty functions, and copies what is about to be gone. */

static __always_inline void begin_report(struct capture *capture)
{
    add_counter_names(capture, WALKER(capture)->root, WALKER(capture)->counter_count);
}

GLOBAL int header_add_context(struct capture *capture, u64 address, int must_be_open)
{
    if (!capture)
        return 0;

    struct walker *walker = WALKER(capture);

    if (!read_target(&walker->context, sizeof(walker->context), address) ||
        (must_be_open && !walker->context.is_open))
        return 0;
    function_add_memory(&capture->script, address,
                        sizeof(walker->context) + 8 * walker->counter_count);
    return header_add_text(capture, walker->context.name);
}

GLOBAL int header_report_thread(struct capture *capture, u64 address)
{
    if (!capture || !WALKER(capture)->counter_count)
        return 0;
    begin_report(capture);
    function_add_memory(&capture->script, address,
                        sizeof(struct header_thread) + 8 * WALKER(capture)->counter_count);
    return function_send(capture, 0, address | HEADER_REPORT_THREAD);
}

GLOBAL int header_report_next_chunk(struct capture *capture)
{
    u64 chunk = capture ? WALKER(capture)->cursor : 0;

    if (!capture || !chunk)
        return 1;
    begin_report(capture);
    for (u64 i = 0; i < HEADER_CHUNK_CONTEXTS; i++)
        header_add_context(capture, chunk + 8 + i * HEADER_CONTEXT_SIZE, true);
    function_send(capture, 0, chunk | HEADER_REPORT_CHUNK | HEADER_REPORT_AT_EXIT);
    WALKER(capture)->cursor = read_target_word(chunk);
    return 0;
}

GLOBAL int header_report_next_thread(struct capture *capture)
{
    if (!capture)
        return 1;

    struct walker *walker = WALKER(capture);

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
    struct walker *walker = WALKER(capture);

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

    u32 index = capture_claim();
    struct pooled_capture *pooled = bpf_map_lookup_elem(&pooled_captures, &index);

    if (!pooled) {
        count(lost_reports, 1);
        return 0;
    }

    struct capture *capture = &pooled->capture;
    struct walker *walker = WALKER(capture);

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
    barrier();
    pooled->is_taken = 0;
    return 0;
}
