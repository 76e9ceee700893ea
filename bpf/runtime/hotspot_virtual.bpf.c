/* Walks the frames of a virtual thread that lie in the Java heap, and finds its name.
 *
 * A virtual thread that waits is copied to chunks in the heap, and comes back a few frames at a
 * time. The last of those returns to a barrier. A frame in a chunk is as it was on the stack, but
 * the interpreter's pointers into it count words from where they are kept. After the last chunk,
 * the walk goes on with the thread that carries it. */
#include "runtime/hotspot_walker.h"

#define ENTRY_SEARCH_STEPS 24
#define MAX_EMPTY_CHUNKS 2

static __always_inline u64 follow(struct capture *capture, const struct hotspot_config *config,
                                  u64 field)
{
    return java_decode_reference(&config->objects, peek(capture, field));
}

static __always_inline bool is_continuation(struct capture *capture,
                                            const struct hotspot_config *config, u64 object)
{
    const struct hotspot_virtual_threads *layout = &config->virtual_threads;
    u64 class = java_decode_class(&config->objects, peek(capture, object),
                                  peek(capture, object + JAVA_OBJECT_CLASS));

    return class == layout->continuation_class ||
           peek(capture, class + layout->class_super) == layout->continuation_class;
}

/* Only arguments, or what a stub has pushed, lie between `from` and the entry. */
GLOBAL int hotspot_find_entry(struct capture *capture, const struct hotspot_config *config,
                              u64 from)
{
    NOT_NULL(capture && config);
    for (u64 i = 0; i < ENTRY_SEARCH_STEPS; i++) {
        u64 entry = (from & -STACK_ALIGNMENT) + STACK_ALIGNMENT * i;
        u64 object = peek_block(capture, entry + HOTSPOT_ENTRY_CONTINUATION);
        u64 pc = peek_block(capture, RETURN_SLOT(entry + HOTSPOT_ENTRY_FRAME_SIZE));

        /* Continuations can nest, but those of virtual threads do not. */
        if (!peek(capture, entry + HOTSPOT_ENTRY_PARENT) && is_in_heap(config, object) &&
            pc - config->code_start < config->code_size) {
            walker_of(capture)->entry = entry;
            return is_continuation(capture, config, object);
        }
    }
    return 0;
}

static __always_inline enum walk_status move_to(struct capture *capture, u64 saved_fp, u64 sp)
{
    struct registers *registers = &capture->native.registers;

    /* First, because a walk that is finished later must not read a chunk, which has changed. */
    registers->value[REGISTER_SP] = sp;
    registers->value[REGISTER_FP] = peek_block(capture, saved_fp);
    registers->by_frame_pointer = false;

    u64 pc = peek_block(capture, saved_fp + 8);

    return pc ? step_to_caller(registers, pc, sp) : WALK_BAD_FRAME;
}

static __always_inline int move_to_carrier(struct capture *capture)
{
    u64 sp = walker_of(capture)->entry + HOTSPOT_ENTRY_FRAME_SIZE;

    return move_to(capture, sp - 16, sp);
}

static __always_inline int move_in_heap(struct capture *capture,
                                        const struct hotspot_config *config, u64 saved_fp, u64 sp)
{
    struct registers *registers = &capture->native.registers;
    int status = move_to(capture, saved_fp, sp);

    registers->value[REGISTER_FP] = saved_fp + 8 * registers->value[REGISTER_FP];
    return registers->pc - config->code_start < config->code_size ? status : WALK_BAD_FRAME;
}

/* Moves to the first frame of this chunk or a later one. WALK_NOT_FOUND if all are empty. */
GLOBAL int hotspot_enter_chunk(struct capture *capture, const struct hotspot_config *config,
                               u64 chunk)
{
    NOT_NULL(capture && config);

    const struct hotspot_virtual_threads *layout = &config->virtual_threads;
    struct walker *walker = walker_of(capture);

    for (int i = 0; chunk; i++) {
        u64 first = peek32(capture, chunk + layout->chunk_sp);
        u64 end = peek32(capture, chunk + layout->chunk_end), frames = chunk + layout->chunk_frames;

        if (i > MAX_EMPTY_CHUNKS || !is_in_heap(config, chunk))
            return WALK_BAD_FRAME;
        if (layout->counts_from_end)
            end = peek32(capture, chunk + layout->chunk_size) - end;
        if (first < end) {
            walker->chunk = chunk;
            walker->chunk_end = frames + 8 * end;
            return move_in_heap(capture, config, frames + 8 * first - 16, frames + 8 * first);
        }
        chunk = follow(capture, config, chunk + layout->chunk_parent);
    }
    return WALK_NOT_FOUND;
}

GLOBAL int hotspot_leave_return_barrier(struct capture *capture,
                                        const struct hotspot_config *config)
{
    NOT_NULL(capture && config);

    const struct registers *registers = &capture->native.registers;
    const struct walker *walker = walker_of(capture);

    /* A thread in native code runs on while the collector moves objects. */
    if (!hotspot_find_entry(capture, config, registers->value[REGISTER_SP]) ||
        peek8(capture, config->is_collecting))
        return WALK_BAD_FRAME;

    u64 continuation = peek(capture, walker->entry + HOTSPOT_ENTRY_CONTINUATION);
    int status = hotspot_enter_chunk(
        capture, config,
        follow(capture, config, continuation + config->virtual_threads.continuation_chunk));

    return status == WALK_NOT_FOUND ? WALK_BAD_FRAME : status;
}

/* At the end of a yield, the frames on the stack are in the heap too. That shows as the one that
 * yields comes a second time, and the walk then goes on from its first place. */
static __always_inline void drop_copied_frames(struct capture *capture)
{
    struct walker *walker = walker_of(capture);
    u64 kept = walker->yield_count + 1;

    if (walker->yield_time != capture->sample.time)
        return;
    walker->yield_time = 0;
    if (kept < capture->sample.native_count && capture_native_frame(capture, kept - 1)->object ==
                                                   capture_last_native_frame(capture)->object) {
        capture->payload_size -= (capture->sample.native_count - kept) * sizeof(struct frame);
        capture->sample.native_count = kept;
    }
}

GLOBAL int hotspot_leave_heap_frame(struct capture *capture, const struct hotspot_config *config)
{
    NOT_NULL(capture && config);

    const struct registers *registers = &capture->native.registers;
    const struct walker *walker = walker_of(capture);
    u64 saved_fp = registers->value[REGISTER_FP], caller_sp, end;

    /* Frames are merged by their place on the stack. */
    capture_last_native_frame(capture)->stack_address = walker->entry;
    if (registers->pc - config->interpreter_start < config->interpreter_size) {
        if (!hotspot_name_interpreted(capture, &config->offsets))
            return WALK_BAD_FRAME;
        caller_sp = saved_fp + 8 * peek(capture, saved_fp - HOTSPOT_SLOT_CALLER_SP);
        end = saved_fp + 8 * peek(capture, saved_fp - HOTSPOT_SLOT_LOCALS) + 8;
    } else {
        u64 size = hotspot_name_known_site(capture, config->offsets.compiled_id);

        if (!size) {
            if (!hotspot_find_blob(capture, config, registers->pc) ||
                !(size = blob_frame_size(capture, config)))
                return WALK_BAD_FRAME;
            hotspot_name_compiled(capture, &config->offsets, size);
        }
        caller_sp = registers->value[REGISTER_SP] + size;
        saved_fp = caller_sp - 16;
        end = caller_sp + 16;
    }
    drop_copied_frames(capture);
    if (end < walker->chunk_end)
        return move_in_heap(capture, config, saved_fp, caller_sp);

    int status = hotspot_enter_chunk(
        capture, config,
        follow(capture, config, walker->chunk + config->virtual_threads.chunk_parent));

    return status == WALK_NOT_FOUND ? move_to_carrier(capture) : status;
}

/* While frames come back they are in neither place, so this work counts as the carrier's. A
 * register has the room that is made for them. */
GLOBAL int hotspot_leave_thaw(struct capture *capture, const struct hotspot_config *config)
{
    NOT_NULL(capture && config);

    const u64 *registers = capture->native.registers.value;
    u64 sp = registers[REGISTER_SP], room = registers[HOTSPOT_REGISTER_THAWED_SIZE];

    if ((room < MAX_ARGUMENTS_SIZE && hotspot_find_entry(capture, config, sp + room)) ||
        hotspot_find_entry(capture, config, sp))
        return move_to_carrier(capture);
    return WALK_BAD_FRAME;
}

static __always_inline bool is_own_thread(struct capture *capture,
                                          const struct hotspot_virtual_threads *layout, u64 thread)
{
    return could_be_pointer(thread) &&
           peek(capture, thread + layout->stack_top) - capture->native.leaf_stack_pointer <
               peek(capture, thread + layout->stack_size);
}

static __always_inline void send_task_name(struct capture *capture,
                                           const struct hotspot_config *config, u64 string)
{
    const struct java_objects *objects = &config->objects;
    struct text_block *name = &walker_of(capture)->task_name;
    u64 array = follow(capture, config, string + objects->string_bytes);
    u64 text = array + objects->byte_array_items, *facts = capture->script.facts.words;
    u64 size = peek32(capture, array + objects->array_length);

    facts[HOTSPOT_TASK_TEXT] = text;
    facts[HOTSPOT_TASK_SIZE] = size;
    facts[HOTSPOT_TASK_IS_WIDE] = peek8(capture, string + objects->string_is_wide);
    size = size < sizeof(*name) ? size : sizeof(*name);
    opaque(size);
    if (!size || size > sizeof(*name) || !read_target(name, size, text))
        return;

    u64 key =
        text_hash(facts[HOTSPOT_TASK_SIZE] << 1 | facts[HOTSPOT_TASK_IS_WIDE], name, size) | 1;

    capture->sample.labels = key;
    if (function_was_sent(key))
        return;
    function_add_facts(&capture->script);
    function_add_memory(&capture->script, text, size);
    function_send(capture, key, HOTSPOT_LABEL_TASK);
}

GLOBAL int hotspot_add_task(struct capture *capture, const struct hotspot_config *config)
{
    NOT_NULL(capture && config);

    const struct hotspot_virtual_threads *layout = &config->virtual_threads;
    u64 thread = walker_of(capture)->thread;

    if (!is_own_thread(capture, layout, thread)) {
        thread = capture->start.registers.value[HOTSPOT_REGISTER_THREAD];
        if (!is_own_thread(capture, layout, thread))
            return 0;
    }

    u64 current = peek(capture, peek(capture, thread + layout->current_object));

    if (current == peek(capture, peek(capture, thread + layout->own_object)) ||
        !is_in_heap(config, current) || peek8(capture, config->is_collecting))
        return 0;
    capture->sample.task = peek(capture, current + layout->thread_number);
    send_task_name(capture, config, follow(capture, config, current + layout->thread_name));
    return 0;
}
