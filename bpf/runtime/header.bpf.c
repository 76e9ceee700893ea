/* Walks the frames that a program keeps through tracer.h. */
#include "runtime/header_walker.h"

#define COUNTERS_INTERVAL_NS 5000000

/* Strings are told apart by content, as a buffer may be reused. One that is not paged in has
 * never been written to, and its address will do. */
GLOBAL u64 header_hash_text(struct walker *walker, u64 address)
{
    NOT_NULL(walker);

    long size = read_target_text(&walker->text, sizeof(walker->text), address);

    return size > 0 ? text_hash(0, &walker->text, size - 1) : address;
}

GLOBAL u64 header_label(struct capture *capture, u64 text, u64 context)
{
    NOT_NULL(capture);

    u64 address = text ? text | HEADER_IS_TEXT : context | HEADER_IS_UNNAMED;
    u64 key = script_function_key(capture, 1,
                                  text ? header_hash_text(walker_of(capture), text) : context);

    if (!function_is_known(&capture->script, key)) {
        header_add_text(capture, text);
        function_send(capture, key, address);
    }
    return key;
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
    walker_of(capture)->sent_counters = true;
    return function_send(capture, 0, address);
}

GLOBAL int header_open_root(struct capture *capture, const struct header_config *config)
{
    NOT_NULL(capture && config);

    struct walker *walker = walker_of(capture);
    u64 index = walker->root_index++;

    if (index >= config->count || index >= HEADER_MAX_ROOTS) {
        if (walker->sent_counters)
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
            read_target_word(root + 8 * HEADER_BUCKET(capture_pthread(capture)));
    }
    return WALK_CONTINUE;
}

GLOBAL int header_try_thread(struct capture *capture)
{
    NOT_NULL(capture);

    struct walker *walker = walker_of(capture);
    struct header_thread *thread = &walker->thread;
    u64 address = walker->thread_address;

    if (!read_target(thread, sizeof(*thread), address))
        return WALK_UNREADABLE;
    walker->thread_address = thread->id == capture_pthread(capture) ? 0 : thread->next;
    /* An earlier thread with this id may have left it behind. */
    if (thread->id != capture_pthread(capture) || read_target_word(thread->slot) != address)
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
    return walker->context.depth > walker->context.capacity ? WALK_TRUNCATED : WALK_CONTINUE;
}

GLOBAL int header_walk_frame(struct capture *capture)
{
    NOT_NULL(capture);

    struct walker *walker = walker_of(capture);
    struct header_frame *frame = &walker->frame;
    u64 address = walker->context.frames + --walker->context.depth * sizeof(*frame);

    for (u64 word = 0; word < sizeof(*frame) / 8; word++)
        ((u64 *)frame)[word] = peek_block(capture, address + 8 * word);
    if (!peek_was_readable(&capture->peeks, address + sizeof(*frame) - 8))
        return WALK_UNREADABLE;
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
    NOT_NULL(capture);

    struct walker *walker = walker_of(capture);

    walker->root_index = walker->thread_address = walker->context.depth = 0;
    walker->last_file = walker->last_file_hash = 0;
    walker->sent_counters = false;
    return WALK_CONTINUE;
}

GLOBAL int header_next(struct capture *capture, const struct runtime_config *config)
{
    NOT_NULL(capture && config);
    if (walker_of(capture)->context.depth)
        return header_walk_frame(capture);
    if (walker_of(capture)->thread_address)
        return header_try_thread(capture);
    return header_open_root(capture, config_of(config));
}
