/* Walks Ruby's frames.
 *
 * As for CPython, the thread is found in the interpreter's own lists, by its thread pointer. That
 * needs no symbol for a thread-local variable, which distributions strip. */
#include "runtime/ruby.h"
#include "walk/script.h"

#define KIND_MASK 0x7fff0001
#define KIND_METHOD 0x11110001
#define KIND_C_METHOD 0x55550001
#define KIND_RESCUE 0x78880001
#define KIND_DUMMY 0x79990001
#define FLAG_OWN_ENVIRONMENT 0x02
#define FLAG_ENTRY 0x20
#define FLAG_NO_CODE 0x80
#define INTERNAL_TYPE_MASK 0xf01f
#define INTERNAL_VARIABLES 0x201a
#define INTERNAL_METHOD 0x601a
#define INTERNAL_CODE 0x701a
#define DEFINITION_TYPE_MASK 15
#define DEFINITION_HAS_CODE 0
#define MAX_NESTED_BLOCKS 32
#define HEAP_IS_COLLECTING 0x20
#define HEAP_MODE_MASK 3
#define HEAP_MODE_SWEEP 2
#define STATUS_MASK 3
#define CONDITION_SIZE 48

struct walker {
    u64 is_resumed;               /* the search did not begin at the start of the lists */
    u64 ractor_link, thread_link; /* while searching */
    u64 frame, end;
    u64 is_innermost;
    u64 skips_frame;
    u64 definition; /* of the method that was found last, or 0 */
    u64 body, key;
    u64 path, path_check;
};

DEFINE_WALKER_TYPES(struct walker, struct ruby_config)

static __always_inline struct ruby_text text_of(struct capture *capture,
                                                const struct ruby_layout *layout, u64 string)
{
    u64 flags = peek(capture, string), length = peek(capture, string + 16);

    return ruby_text_of(layout, string, flags, length, peek(capture, string + 24));
}

/* The path is a string, or an array that starts with one. */
static __always_inline u64 path_of(struct capture *capture, u64 object)
{
    u64 flags = peek(capture, object);

    if ((flags & RUBY_TYPE_MASK) != RUBY_TYPE_ARRAY)
        return object;
    return peek(capture, flags & RUBY_FLAG_EMBEDDING ? object + 16 : peek(capture, object + 32));
}

GLOBAL int ruby_add_text(struct capture *capture, const struct ruby_layout *layout, u64 string)
{
    NOT_NULL(capture && layout);

    struct ruby_text text = text_of(capture, layout, string);

    function_add_memory(&capture->script, string, RUBY_OBJECT_SIZE);
    return function_add_memory(&capture->script, text.data,
                               text.length < RUBY_MAX_TEXT ? text.length : RUBY_MAX_TEXT);
}

/* Returns the path's string. */
GLOBAL u64 ruby_add_body(struct capture *capture, const struct ruby_layout *layout)
{
    NOT_NULL(capture && layout);

    u64 body = walker_of(capture)->body, entries = body + layout->body_entries;
    u64 path = peek(capture, body + RUBY_BODY_PATH),
        count = peek32(capture, entries + RUBY_COUNT_AFTER_ENTRIES);

    function_add_memory(&capture->script, body, RUBY_BODY_COPY_SIZE);
    function_add_memory(&capture->script, path, RUBY_OBJECT_SIZE);
    function_add_memory(&capture->script, peek(capture, entries), count * RUBY_ENTRY_SIZE);
    if (count > 1)
        function_add_memory(&capture->script, peek(capture, entries + RUBY_INDEX_AFTER_ENTRIES),
                            ruby_index_size(peek32(capture, body + RUBY_BODY_SIZE)));
    return path_of(capture, path);
}

GLOBAL u64 ruby_find_base_label(struct capture *capture, const struct ruby_layout *layout)
{
    NOT_NULL(capture && layout);

    u64 body = walker_of(capture)->body;

    if (layout->body_method)
        body = peek(capture, peek(capture, body + layout->body_method) + RUBY_CODE_BODY);
    return capture->script.facts.words[RUBY_FACT_BASE_LABEL] =
               peek(capture, body + RUBY_BODY_BASE_LABEL);
}

/* Classes and the names of C methods stay, so the tracer reads those itself. */
static __always_inline void send(struct capture *capture, const struct ruby_layout *layout)
{
    struct walker *walker = walker_of(capture);

    u64 base_label = ruby_find_base_label(capture, layout);

    function_add_facts(&capture->script);
    if (walker->body) {
        ruby_add_text(capture, layout, base_label);
        ruby_add_text(capture, layout, ruby_add_body(capture, layout));
        ruby_add_text(capture, layout, peek(capture, walker->body + RUBY_BODY_LABEL));
    }
    if (capture->script.facts.words[RUBY_FACT_OWNER])
        function_needs_process(&capture->script);
    function_send(capture, walker->key, walker->body ?: RUBY_LABEL_C_METHOD);
}

/* Notes the method that a frame is, or is a block of. Returns its serial, which is never reused. */
GLOBAL u64 ruby_find_method(struct capture *capture, u64 environment)
{
    NOT_NULL(capture);
    for (int i = 0; i < MAX_NESTED_BLOCKS && !(peek(capture, environment) & FLAG_OWN_ENVIRONMENT);
         i++)
        environment = peek(capture, environment - 8) & ~3ULL;

    u64 method = peek(capture, environment - 16), *facts = capture->script.facts.words;

    if ((peek(capture, method) & INTERNAL_TYPE_MASK) == INTERNAL_VARIABLES)
        method = peek(capture, method + 8);
    if ((peek(capture, method) & INTERNAL_TYPE_MASK) != INTERNAL_METHOD)
        method = 0;

    u64 definition = walker_of(capture)->definition =
        peek(capture, method + RUBY_METHOD_DEFINITION);

    facts[RUBY_FACT_OWNER] = peek(capture, method + RUBY_METHOD_OWNER);
    facts[RUBY_FACT_NAME] = peek(capture, definition + RUBY_DEFINITION_NAME);
    return hash_mix(hash_mix(facts[RUBY_FACT_OWNER], facts[RUBY_FACT_NAME]),
                    peek(capture, definition + RUBY_DEFINITION_SERIAL));
}

/* Code that is no method has no serial. Names that a program makes up differ at their end. */
static __always_inline u64 check_body(struct capture *capture, const struct ruby_layout *layout)
{
    struct walker *walker = walker_of(capture);
    u64 body = walker->body, path = peek(capture, body + RUBY_BODY_PATH);

    if (path != walker->path) {
        struct ruby_text text = text_of(capture, layout, path_of(capture, path));

        walker->path = path;
        walker->path_check =
            hash_mix(text.length, peek_bytes(capture, text.data + text.length - 8));
    }

    u64 check = hash_mix(walker->path_check, peek(capture, body + RUBY_BODY_LABEL));

    check = hash_mix(check, peek32(capture, body + RUBY_BODY_SIZE));
    return hash_mix(check, peek32(capture, body + RUBY_BODY_FIRST_LINE));
}

/* Compiled code saves its position only when it calls, so until then the frame's is left over. */
static __always_inline u32 read_position(struct capture *capture, u64 frame)
{
    u64 body = walker_of(capture)->body;

    if (!body)
        return 0;

    u64 position = (peek(capture, frame) - peek(capture, body + RUBY_BODY_INSTRUCTIONS)) / 8;

    return position > peek32(capture, body + RUBY_BODY_SIZE) ? 0 : position ?: 1;
}

/* The YJIT of 3.1 makes a frame current while that still has the code of an earlier call. */
static __always_inline bool method_has_code(struct capture *capture, u64 code)
{
    u64 definition = walker_of(capture)->definition;

    return definition &&
           ((peek(capture, definition) & DEFINITION_TYPE_MASK) != DEFINITION_HAS_CODE ||
            peek(capture, definition + RUBY_DEFINITION_CODE) == code);
}

GLOBAL int ruby_add_frame(struct capture *capture, const struct ruby_layout *layout, u64 frame)
{
    NOT_NULL(capture && layout);

    struct walker *walker = walker_of(capture);
    u64 environment = peek_block(capture, frame + RUBY_FRAME_ENVIRONMENT);
    u32 flags = peek_block(capture, environment), kind = flags & KIND_MASK;
    bool is_skipped = walker->skips_frame;
    int status = WALK_CONTINUE;

    if (!(flags & 1))
        return WALK_BAD_FRAME;
    if (kind == KIND_DUMMY || ((flags & FLAG_NO_CODE) && kind != KIND_C_METHOD))
        return WALK_CONTINUE;
    /* From 3.4 a rescue clause is shown in place of its method. */
    walker->skips_frame = kind == KIND_RESCUE && layout->version >= 34;
    if (!is_skipped) {
        u64 code = kind == KIND_C_METHOD ? 0 : peek(capture, frame + RUBY_FRAME_CODE);
        u64 check = ruby_find_method(capture, environment);

        if (kind == KIND_C_METHOD ? !capture->script.facts.words[RUBY_FACT_OWNER]
                                  : (peek(capture, code) & INTERNAL_TYPE_MASK) != INTERNAL_CODE)
            return WALK_BAD_FRAME;
        if (walker->is_innermost && kind == KIND_METHOD && !method_has_code(capture, code))
            return WALK_BAD_FRAME;
        walker->body = peek(capture, code + RUBY_CODE_BODY);
        walker->key = script_function_key(capture, walker->body,
                                          check + (code ? check_body(capture, layout) : 0));
        if (!function_is_known(&capture->script, walker->key))
            send(capture, layout);
        status = script_add_frame(capture, walker->key, read_position(capture, frame));
    }
    if ((flags & FLAG_ENTRY) && kind != KIND_C_METHOD)
        script_mark_entry(capture, 0, 0);
    return status;
}

static __always_inline u64 native_part(struct capture *capture, const struct ruby_layout *layout,
                                       u64 thread)
{
    return layout->version == 31 ? thread : peek(capture, thread + RUBY_THREAD_NATIVE);
}

/* A freed thread can keep its contents, but its neighbour no longer points at it. From 3.3, many
 * may take turns on one native thread. */
GLOBAL int ruby_is_this_thread(struct capture *capture, const struct ruby_layout *layout,
                               u64 thread)
{
    NOT_NULL(capture && layout);

    u64 native = native_part(capture, layout, thread);

    return peek(capture, native + layout->native_id) == capture_pthread(capture) &&
           (layout->version < 33 ||
            (peek(capture, native + RUBY_NATIVE_RUNNING) ?: thread) == thread) &&
           peek(capture, peek(capture, thread + RUBY_LINK_PREVIOUS)) == thread;
}

GLOBAL int ruby_enter_thread(struct capture *capture, const struct ruby_config *config, u64 thread)
{
    NOT_NULL(capture && config);

    const struct ruby_layout *layout = &config->layout;
    struct sample_record *sample = &capture->sample;
    struct walker *walker = walker_of(capture);
    u64 fiber = peek(capture, thread + layout->thread_fiber),
        ractor = peek(capture, thread + RUBY_THREAD_RACTOR);
    u32 id = peek32(capture, ractor + RUBY_RACTOR_ID);

    capture->script.hint = thread;
    walker->ractor_link = 0;
    walker->frame = peek(capture, fiber + RUBY_FIBER_FRAME);
    /* The outermost frame is only a placeholder. */
    walker->end = peek(capture, fiber) + 8 * peek(capture, fiber + RUBY_FIBER_STACK_SIZE) -
                  layout->frame_size;
    sample->place = (struct context_place){ractor, id, RUNTIME_ruby, false};
    if (id != RUBY_MAIN_RACTOR_ID)
        sample->context = label_send(&sample->thread, RUNTIME_ruby, RUBY_LABEL_RACTOR | id);
    if (walk_settings()->features.wall &&
        capture->start.futex - native_part(capture, layout, thread) - layout->native_wait <
            CONDITION_SIZE &&
        !(peek8(capture, thread + layout->thread_status) & STATUS_MASK))
        sample->flags |= SAMPLE_AWAITS_GIL;

    u8 flags =
        layout->vm_heap
            ? peek8(capture, peek(capture, config->vm + layout->vm_heap) + layout->heap_flags)
            : 0;

    if ((flags & HEAP_IS_COLLECTING) &&
        (peek(capture, config->vm + RUBY_VM_LOCK_OWNER) ?: ractor) == ractor &&
        peek(capture, ractor + layout->ractor_link - RUBY_RUNNING_BEFORE_LINK) == fiber)
        sample->phase = label_send(&sample->thread, RUNTIME_ruby,
                                   (flags & HEAP_MODE_MASK) >= HEAP_MODE_SWEEP ? RUBY_LABEL_SWEEP
                                                                               : RUBY_LABEL_MARK);
    return 0;
}

static __always_inline u64 own_topic(const struct capture *capture, enum search_fact fact)
{
    return search_topic(fact, 0, capture_pthread(capture));
}

/* Both lists are rings through their heads. */
static __always_inline int search(struct capture *capture, const struct ruby_config *config)
{
    const struct ruby_layout *layout = &config->layout;
    struct walker *walker = walker_of(capture);
    u64 threads = walker->ractor_link - layout->ractor_link + layout->ractor_threads;

    if (walker->ractor_link == config->vm + RUBY_VM_RACTORS)
        return walker->is_resumed ? WALK_TIMED_OUT : WALK_COMPLETE;
    walker->thread_link = peek(capture, walker->thread_link ?: threads);
    if (!walker->thread_link || walker->thread_link == threads) {
        walker->thread_link = 0;
        walker->ractor_link = peek(capture, walker->ractor_link);
    } else if (ruby_is_this_thread(capture, layout, walker->thread_link)) {
        ruby_enter_thread(capture, config, walker->thread_link);
    } else {
        u64 native = native_part(capture, layout, walker->thread_link);

        search_note(capture,
                    search_topic(SEARCH_FOUND, 0, peek(capture, native + layout->native_id)),
                    walker->thread_link);
        if (capture->clock.is_late)
            search_note(capture, own_topic(capture, SEARCH_STOPPED), walker->thread_link);
    }
    return WALK_CONTINUE;
}

/* Goes on where this thread's last search ran out of time, if that is still in a list. */
GLOBAL int ruby_start_search(struct capture *capture, const struct ruby_config *config)
{
    NOT_NULL(capture && config);

    struct walker *walker = walker_of(capture);
    u64 stopped = search_recall(capture, own_topic(capture, SEARCH_STOPPED));

    walker->ractor_link = peek(capture, config->vm + RUBY_VM_RACTORS);
    if (!stopped)
        return 0;
    search_note(capture, own_topic(capture, SEARCH_STOPPED), 0);
    if (peek(capture, peek(capture, stopped + RUBY_LINK_PREVIOUS)) != stopped)
        return 0;
    walker->is_resumed = true;
    walker->thread_link = stopped;
    walker->ractor_link = peek(capture, stopped + RUBY_THREAD_RACTOR) + config->layout.ractor_link;
    return 0;
}

GLOBAL int ruby_begin(struct capture *capture, const struct runtime_config *given)
{
    if (!capture || !given || !config_of(given)->vm)
        return WALK_COMPLETE;

    const struct ruby_config *config = config_of(given);
    struct walker *walker = walker_of(capture);
    u64 last_found =
        capture->script.hint ?: search_recall(capture, own_topic(capture, SEARCH_FOUND));

    *walker = (struct walker){.is_innermost = true};
    if (ruby_is_this_thread(capture, &config->layout, last_found))
        ruby_enter_thread(capture, config, last_found);
    else
        ruby_start_search(capture, config);
    return WALK_CONTINUE;
}

GLOBAL int ruby_next(struct capture *capture, const struct runtime_config *config)
{
    NOT_NULL(capture && config);

    const struct ruby_layout *layout = &config_of(config)->layout;
    struct walker *walker = walker_of(capture);
    u64 frame = walker->frame;

    if (walker->ractor_link)
        return search(capture, config_of(config));
    if (!frame || frame >= walker->end)
        return WALK_COMPLETE;
    walker->frame += layout->frame_size;

    int status = ruby_add_frame(capture, layout, frame);

    /* The innermost frame may be half pushed, or have its result written over it. */
    if (status == WALK_BAD_FRAME && walker->is_innermost)
        status = WALK_CONTINUE;
    walker->is_innermost = false;
    return status;
}
