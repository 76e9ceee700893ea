/* Tells which polyglot context a thread has entered, and which guest functions its Java frames run.
 *
 * As Truffle's own traceback does, it takes the target from each frame of executeRootNode(). It
 * adds only those that are on the stack. User space puts them in their places among the others. */
#include "runtime/truffle_walker.h"

#include "arch_runtimes.h"

/* The context is at one of these in the thread's array, by the version of Truffle. */
#define FIRST_CONTEXT_INDEX 1
#define LAST_CONTEXT_INDEX 2

#define MAX_ABSOLUTE_LOCALS (1 << 16)

GLOBAL u64 truffle_find_context(struct capture *capture, const struct truffle_config *config)
{
    NOT_NULL(capture && config);

    const struct java_objects *objects = &config->objects;
    u64 locals = peek(capture, capture->script.hint + config->thread_locals);

    for (u64 index = FIRST_CONTEXT_INDEX; locals && index <= LAST_CONTEXT_INDEX; index++) {
        u64 context = item_at(capture, objects, locals, index);

        if (!context || class_of(capture, objects, context) != config->context_class)
            continue;

        u64 host = follow(capture, objects, context, config->context_host);
        u64 cache = follow(capture, objects, host, config->host_cache);

        return cache ? truffle_context_id(peek32(capture, cache + config->cache_hash)) : 0;
    }
    return 0;
}

GLOBAL int truffle_begin(struct capture *capture, const struct runtime_config *given)
{
    if (!capture || !given || !config_of(given)->guest_call)
        return WALK_COMPLETE;

    const struct truffle_config *config = config_of(given);
    struct walker *walker = walker_of(capture);

    capture->sample.flags |= SAMPLE_CALLS_GUESTS;
    if (!capture->native.has_generated_code)
        return WALK_COMPLETE;
    walker->index = walker->call = walker->stage = 0;
    walker->is_collecting = peek8(capture, config->is_collecting);
    /* A walk that is cut does not come to the frame that tells the thread. */
    capture->script.hint = capture->native.generated_thread ?: capture->script.hint;

    u64 id = capture->script.hint && config->thread_locals && !walker->is_collecting
                 ? truffle_find_context(capture, config)
                 : 0;

    if (id) {
        capture->sample.context =
            label_send(&capture->sample.thread, RUNTIME_truffle, TRUFFLE_LABEL_CONTEXT | id);
        capture->sample.place = (struct context_place){id, 1, RUNTIME_truffle, false};
    }
    return walk_settings()->features.script_frames ? WALK_CONTINUE : WALK_COMPLETE;
}

/* Python notes the bytecode of each call in a slot of its frame. 0 for any other frame. */
GLOBAL u64 truffle_read_position(struct capture *capture, const struct truffle_config *config,
                                 u64 key, u64 frame)
{
    if (!capture || !config || !frame ||
        class_of(capture, &config->objects, frame) != config->frame_class)
        return 0;

    const struct java_objects *objects = &config->objects;
    u64 slot_plus_one = search_recall(capture, key);

    if (!slot_plus_one) {
        u64 descriptor = follow(capture, objects, frame, config->frame_descriptor);
        u64 info = follow(capture, objects, descriptor, config->descriptor_info);

        if (!info || class_of(capture, objects, info) != config->python_info_class)
            return 0;
        slot_plus_one = 1 + peek32(capture, follow(capture, objects, info, config->info_root) +
                                                config->root_position_slot);
        search_note(capture, key, slot_plus_one);
    }

    u64 first = (objects->array_length + sizeof(u32) + 7) & -8ULL;

    return peek32(capture, follow(capture, objects, frame, config->frame_numbers) + first +
                               8 * (slot_plus_one - 1));
}

/* A target may move before it is named, so it is sent again from each place that it has. */
GLOBAL u64 truffle_name_target(struct capture *capture, const struct truffle_config *config,
                               u64 target)
{
    if (!capture || !config || !target || walker_of(capture)->is_collecting ||
        class_of(capture, &config->objects, target) != config->target_class)
        return 0;

    u32 number = peek32(capture, target + config->target_number);
    u64 key = script_function_key(capture, RUNTIME_truffle, number);
    u64 place = hash_mix(key, target) | 1;

    if (!function_is_known(&capture->script, place)) {
        capture->script.facts.words[TRUFFLE_FACT_NUMBER] = number;
        function_add_facts(&capture->script);
        function_needs_process(&capture->script);
        function_send(capture, key, target);
        if (function_was_sent(key))
            function_mark_sent(place);
    }
    return key;
}

/* With a key of 0, it shows as unknown. */
static __always_inline int add_call(struct capture *capture, const struct truffle_config *config,
                                    u64 target, u64 frame)
{
    u64 key = truffle_name_target(capture, config, target);
    int status = script_add_frame(
        capture, key,
        key && config->python_info_class ? truffle_read_position(capture, config, key, frame) : 0);

    if (status == WALK_CONTINUE)
        script_last_frame(capture)->stack_address =
            capture_native_frame(capture, walker_of(capture)->index)->stack_address;
    return status;
}

/* Of the registers, a call keeps only the frame pointer. */
GLOBAL u64 truffle_read_variable(struct capture *capture, const struct truffle_config *config,
                                 u64 location)
{
    NOT_NULL(capture && config);

    u64 index = walker_of(capture)->index, place = location >> HOTSPOT_LOCATION_SHIFT;
    u64 type = location & HOTSPOT_LOCATION_TYPE;
    u64 word = capture_generated_frame(capture, index)->frame_pointer;

    if (!(location & HOTSPOT_LOCATION_IS_REGISTER))
        word = peek(capture, capture_native_frame(capture, index)->stack_address + 4 * place);
    else if (place != HOTSPOT_LOCATION_FRAME_POINTER)
        return 0;
    return type == HOTSPOT_LOCATION_REFERENCE    ? word
           : type == HOTSPOT_LOCATION_COMPRESSED ? java_decode_reference(&config->objects, word)
                                                 : 0;
}

static __always_inline int add_interpreted_call(struct capture *capture,
                                                const struct truffle_config *config, u64 fp)
{
    u64 locals = peek(capture, fp - HOTSPOT_SLOT_LOCALS);

    /* From 21 it counts words from the frame pointer. */
    if (locals < MAX_ABSOLUTE_LOCALS)
        locals = fp + 8 * locals;

    u64 target = peek(capture, locals - 8ULL * TRUFFLE_TARGET);

    return add_call(capture, config, target, peek(capture, locals - 8ULL * TRUFFLE_FRAME));
}

GLOBAL int truffle_next(struct capture *capture, const struct runtime_config *given)
{
    NOT_NULL(capture && given);

    const struct truffle_config *config = config_of(given);
    struct walker *walker = walker_of(capture);
    const struct generated_frame *frame = capture_generated_frame(capture, walker->index);
    int status = WALK_CONTINUE;

    if (walker->index >= capture->sample.native_count)
        return WALK_COMPLETE;
    if (walker->stage != STAGE_NONE) {
        truffle_search(capture, config);
        return WALK_CONTINUE;
    }

    bool is_java =
        capture_native_frame(capture, walker->index)->kind == FRAME_SCRIPT && frame->code;
    u64 note =
        is_java && frame->address ? search_recall(capture, call_topic(capture)) : NOTE_NO_CALL;

    if (!note) {
        truffle_begin_search(capture, config);
    } else if (note != NOTE_NO_CALL) {
        u64 target = truffle_read_variable(capture, config, noted_location(note, TRUFFLE_TARGET));

        status =
            add_call(capture, config, target,
                     truffle_read_variable(capture, config, noted_location(note, TRUFFLE_FRAME)));
        walker->call++;
    } else {
        if (is_java && frame->code == config->guest_call)
            status = add_interpreted_call(capture, config, frame->frame_pointer);
        walker->index++;
        walker->call = 0;
    }
    return status;
}
