/* Walks the call stack of the StarlarkThread that a Java thread is running.
 *
 * Nothing leads from the one to the other, but every method of the evaluator has the StarlarkThread
 * at hand, so the Java stack is searched for it. Its frames must point back at it. */
#include "runtime/starlark.h"
#include "runtime/java_objects.h"

#define MAX_SEARCH (16 * 1024)
#define WORDS_PER_STEP 16
#define MAX_CALL_DEPTH 65536
#define HASHED_WORDS 16

struct walker {
    u64 word, end; /* of the search */
    u64 rejected;
    u64 thread, frames, depth;
    u64 is_innermost, has_context;
    u64 key;
    u64 file, file_fact, file_hash; /* most frames have the file of the one before */
};

DEFINE_WALKER_TYPES(struct walker, struct starlark_config)

static __always_inline u64 frame_at(struct capture *capture, const struct java_objects *objects,
                                    u64 index)
{
    return item_at(capture, objects, walker_of(capture)->frames, index);
}

GLOBAL int starlark_try_thread(struct capture *capture, const struct starlark_config *config,
                               u64 thread)
{
    if (!capture || !config || class_of(capture, &config->objects, thread) != config->thread_class)
        return 0;

    const struct java_objects *objects = &config->objects;
    struct walker *walker = walker_of(capture);
    u64 list = follow(capture, objects, thread, config->thread_calls);

    walker->frames = follow(capture, objects, list, config->list_items);
    walker->depth = peek32(capture, list + config->list_size);
    if (walker->depth - 1 >= MAX_CALL_DEPTH ||
        follow(capture, objects, frame_at(capture, objects, 0), config->frame_thread) != thread)
        return 0;
    walker->thread = thread;
    return 1;
}

static __always_inline int search(struct capture *capture, const struct starlark_config *config)
{
    struct walker *walker = walker_of(capture);

    for (int i = 0; i < WORDS_PER_STEP && walker->word < walker->end; i++) {
        u64 word = peek_block(capture, walker->word);

        walker->word += 8;
        if (word - config->objects.heap_start < config->objects.heap_size && word % 8 == 0 &&
            word != walker->rejected) {
            walker->rejected = word;
            starlark_try_thread(capture, config, word);
            return WALK_CONTINUE;
        }
    }
    return walker->word < walker->end ? WALK_CONTINUE : WALK_COMPLETE;
}

/* Objects move, so a function is known by its text. Paths differ at their end. */
GLOBAL u64 starlark_read_text(struct capture *capture, const struct java_objects *objects,
                              u64 string)
{
    if (!capture || !objects || !string)
        return 0;

    struct walker *walker = walker_of(capture);
    u64 array = follow(capture, objects, string, objects->string_bytes),
        bytes = array + objects->byte_array_items;
    u64 size = peek32(capture, array + objects->array_length), end = bytes + size;

    walker->key = hash_mix(walker->key, size);
    for (u64 i = 0, word = (end - 1) & -8ULL; i < HASHED_WORDS && word + 8 > bytes; i++, word -= 8)
        walker->key = hash_mix(walker->key, peek(capture, word)
                                                << (end < word + 8 ? 8 * (word + 8 - end) : 0));
    return bytes |
           (size < STARLARK_MAX_TEXT ? size : STARLARK_MAX_TEXT) << STARLARK_TEXT_SIZE_SHIFT |
           (peek8(capture, string + objects->string_is_wide) ? STARLARK_TEXT_IS_WIDE : 0);
}

/* Sets the facts, but for the two texts, which are still String objects. */
GLOBAL int starlark_describe(struct capture *capture, const struct starlark_config *config,
                             u64 function)
{
    NOT_NULL(capture && config);

    const struct java_objects *objects = &config->objects;
    u64 *facts = capture->script.facts.words, class = class_of(capture, objects, function);

    capture->script.facts = (struct function_facts){0};
    if (class == config->function_class) {
        u64 definition = follow(capture, objects, function, config->function_definition);
        u64 location = follow(capture, objects, definition, config->definition_location);

        facts[STARLARK_FACT_NAME] = follow(capture, objects, definition, config->definition_name);
        facts[STARLARK_FACT_FILE] = follow(capture, objects, location, config->location_file);
        facts[STARLARK_FACT_LINE] = peek32(capture, location + config->location_line);
        return facts[STARLARK_FACT_NAME] != 0;
    }
    for (int kind = 0; kind < STARLARK_BUILTIN_KINDS; kind++) {
        if (class == config->builtins[kind].class) {
            u64 holder = config->builtins[kind].holder
                             ? follow(capture, objects, function, config->builtins[kind].holder)
                             : function;

            facts[STARLARK_FACT_NAME] =
                follow(capture, objects, holder, config->builtins[kind].name);
            break;
        }
    }
    facts[STARLARK_FACT_CLASS] = facts[STARLARK_FACT_NAME] ? 0 : class;
    return class != 0;
}

GLOBAL int starlark_send(struct capture *capture, u64 key)
{
    NOT_NULL(capture);
    function_add_facts(&capture->script);
    for (int fact = STARLARK_FACT_NAME; fact <= STARLARK_FACT_FILE; fact++) {
        u64 text = capture->script.facts.words[fact] & ~STARLARK_TEXT_IS_WIDE;

        function_add_memory(&capture->script, text % (1ULL << STARLARK_TEXT_SIZE_SHIFT),
                            text >> STARLARK_TEXT_SIZE_SHIFT);
    }
    if (capture->script.facts.words[STARLARK_FACT_CLASS])
        function_needs_process(&capture->script);
    return function_send(capture, key, 0);
}

/* Returns the key of a frame's function, or 0. */
static __always_inline u64 name_frame(struct capture *capture, const struct starlark_config *config,
                                      u64 frame)
{
    const struct java_objects *objects = &config->objects;
    struct walker *walker = walker_of(capture);
    u64 *facts = capture->script.facts.words,
        function = follow(capture, objects, frame, config->frame_function);

    if (!function || follow(capture, objects, frame, config->frame_thread) != walker->thread ||
        !starlark_describe(capture, config, function))
        return 0;
    if (facts[STARLARK_FACT_FILE] != walker->file) {
        walker->key = 0;
        walker->file = facts[STARLARK_FACT_FILE];
        walker->file_fact = starlark_read_text(capture, objects, walker->file);
        walker->file_hash = walker->key;
    }
    walker->key =
        hash_mix(walker->file_hash, facts[STARLARK_FACT_LINE] + facts[STARLARK_FACT_CLASS]);
    facts[STARLARK_FACT_NAME] = starlark_read_text(capture, objects, facts[STARLARK_FACT_NAME]);
    facts[STARLARK_FACT_FILE] = walker->file_fact;

    u64 key = script_function_key(capture, RUNTIME_starlark, walker->key);

    if (!function_is_known(&capture->script, key))
        starlark_send(capture, key);
    return key;
}

GLOBAL int starlark_begin(struct capture *capture, const struct runtime_config *config)
{
    if (!capture || !config || !config_of(config)->thread_class)
        return WALK_COMPLETE;

    struct walker *walker = walker_of(capture);
    u64 top = capture_stack_top(capture);

    capture->sample.flags |= SAMPLE_HAS_GUEST;
    *walker = (struct walker){.word = capture->native.generated_stack_pointer & -8ULL,
                              .is_innermost = true};
    walker->end = top - walker->word < MAX_SEARCH ? top : walker->word + MAX_SEARCH;
    return capture->native.has_generated_code ? WALK_CONTINUE : WALK_COMPLETE;
}

/* The outermost frame names the context, and is read first for that. */
GLOBAL int starlark_next(struct capture *capture, const struct runtime_config *given)
{
    NOT_NULL(capture && given);

    const struct starlark_config *config = config_of(given);
    struct walker *walker = walker_of(capture);

    if (!walker->thread)
        return search(capture, config);
    if (!walker->depth)
        return WALK_COMPLETE;

    u64 frame = frame_at(capture, &config->objects, walker->has_context ? --walker->depth : 0);
    u64 key = name_frame(capture, config, frame);

    if (!walker->has_context) {
        walker->has_context = true;
        capture->sample.context = key;
        if (key)
            capture->sample.place = (struct context_place){
                (u32)hash_mix(key, capture->sample.thread.tid) | 1, 1, RUNTIME_starlark, false};
        return WALK_CONTINUE;
    }

    /* The innermost may be half pushed, and has no call in progress whose line it could tell. */
    bool is_innermost = walker->is_innermost;

    walker->is_innermost = false;
    if (!key)
        return is_innermost ? WALK_CONTINUE : WALK_BAD_FRAME;
    return script_add_frame(
        capture, key,
        is_innermost || !capture->script.facts.words[STARLARK_FACT_FILE]
            ? 0
            : peek32(capture, follow(capture, &config->objects, frame, config->frame_location) +
                                  config->location_line));
}
