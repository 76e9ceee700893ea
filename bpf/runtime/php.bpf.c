/* Walks PHP's frames. A process serves one request at a time, so one variable leads to them. */
#include "arch_runtimes.h"
#include "runtime/php.h"
#include "walk/script.h"

struct walker {
    u64 next;
    u64 frame, function;
    u64 last_added;
    u64 generator;  /* while looking for the one that delegates to `last_added` */
    u64 named, key; /* the function whose facts these are, if it has a name of its own */
    u64 file, file_hash;
    struct text_label label;
};

DEFINE_WALKER_TYPES(struct walker, struct php_config)

/* Every request compiles its functions anew, so they are known by their names, not by address. */
GLOBAL u64 php_hash_text(struct capture *capture, u64 hash, u64 text)
{
    if (!capture || !text)
        return hash;

    u64 own = peek(capture, text + PHP_TEXT_HASH), length = peek(capture, text + PHP_TEXT_LENGTH);

    if (own)
        return hash_mix(hash, own);
    hash = hash_mix(hash_mix(hash, text + length), peek(capture, text + PHP_TEXT_DATA));
    return hash_mix(hash, peek_bytes(capture, text + PHP_TEXT_DATA + length - 8));
}

GLOBAL int php_send(struct capture *capture, u64 key)
{
    NOT_NULL(capture);
    function_add_facts(&capture->script);
    for (int fact = 0; fact < PHP_FACT_PLACE; fact++) {
        u64 text = capture->script.facts.words[fact],
            length = peek(capture, text + PHP_TEXT_LENGTH);

        function_add_memory(&capture->script, text,
                            text ? PHP_TEXT_DATA + (length < PHP_MAX_TEXT ? length : PHP_MAX_TEXT)
                                 : 0);
    }
    return function_send(capture, key, PHP_LABEL_FUNCTION);
}

/* The evaluator keeps its frame and operation in registers, and saves the second only to call. */
static __always_inline u32 read_line(struct capture *capture, const struct php_config *config)
{
    struct walker *walker = walker_of(capture);
    const u64 *registers = capture->start.registers.value;
    u64 file = walker->function + config->function_file;
    u64 operation =
        registers[PHP_REGISTER_FRAME] == walker->frame ? registers[PHP_REGISTER_OPERATION] : 0;
    u64 operations = peek(capture, file - PHP_OPERATIONS_BEFORE_FILE);
    /* The count lies in one half of this word or the other, by version. */
    u64 counts = peek(capture, file - PHP_OPERATIONS_BEFORE_FILE - 8);
    u64 most = (u32)counts > counts >> 32 ? (u32)counts : counts >> 32;

    /* At a return, the operation is still the callee's. */
    if (operation - operations >= most * PHP_OPERATION_SIZE ||
        (operation - operations) % PHP_OPERATION_SIZE)
        operation = peek(capture, walker->frame + PHP_FRAME_OPERATION);

    u32 line = peek32(capture, operation + PHP_OPERATION_LINE);

    return line >= peek32(capture, file + PHP_FIRST_LINE_AFTER_FILE) &&
                   line <= peek32(capture, file + PHP_LAST_LINE_AFTER_FILE)
               ? line
               : 0;
}

static __always_inline int read_facts(struct capture *capture, const struct php_config *config)
{
    struct walker *walker = walker_of(capture);
    u64 *facts = capture->script.facts.words, function = walker->function;

    facts[PHP_FACT_NAME] = peek(capture, function + PHP_FUNCTION_NAME);
    facts[PHP_FACT_CLASS] =
        peek(capture, peek(capture, function + PHP_FUNCTION_CLASS) + PHP_CLASS_NAME);
    facts[PHP_FACT_FILE] = facts[PHP_FACT_PLACE] = 0;
    if (peek8(capture, function) == PHP_FUNCTION_IS_INTERNAL)
        return 0;
    facts[PHP_FACT_FILE] = peek(capture, function + config->function_file);
    facts[PHP_FACT_PLACE] =
        peek32(capture, function + config->function_file + PHP_FIRST_LINE_AFTER_FILE);
    if (facts[PHP_FACT_NAME])
        return 0;

    u64 caller = peek(capture, walker->next + PHP_FRAME_FUNCTION);
    u64 operation = peek8(capture, caller) > PHP_FUNCTION_IS_INTERNAL
                        ? peek(capture, walker->next + PHP_FRAME_OPERATION)
                        : 0;

    if (peek8(capture, operation + PHP_OPERATION_CODE) == PHP_OPERATION_INCLUDE)
        facts[PHP_FACT_PLACE] |= (u64)peek32(capture, operation + PHP_OPERATION_DETAIL) << 32;
    return 0;
}

static __always_inline u64 key_of_facts(struct capture *capture)
{
    struct walker *walker = walker_of(capture);
    const u64 *facts = capture->script.facts.words;

    if (facts[PHP_FACT_FILE] != walker->file) {
        walker->file = facts[PHP_FACT_FILE];
        walker->file_hash = php_hash_text(capture, 0, walker->file);
    }

    u64 key = hash_mix(hash_mix(RUNTIME_php, facts[PHP_FACT_PLACE]), walker->file_hash);

    if (facts[PHP_FACT_CLASS])
        key = php_hash_text(capture, key + 1, facts[PHP_FACT_CLASS]);
    return php_hash_text(capture, key, facts[PHP_FACT_NAME]) | 1;
}

static __always_inline int add_frame(struct capture *capture, const struct php_config *config)
{
    struct walker *walker = walker_of(capture);
    const u64 *facts = capture->script.facts.words;

    if (!walker->named || walker->function != walker->named) {
        if (peek8(capture, walker->function) - 1U > 3)
            return WALK_BAD_FRAME;
        read_facts(capture, config);
        walker->named = facts[PHP_FACT_NAME] ? walker->function : 0;
        /* A function with neither name nor file, as at the bottom of a fiber, is not shown. */
        if (!facts[PHP_FACT_NAME] && !facts[PHP_FACT_FILE])
            return WALK_CONTINUE;
        walker->key = key_of_facts(capture);
        if (!function_is_known(&capture->script, walker->key))
            php_send(capture, walker->key);
    }
    walker->last_added = walker->frame;
    return script_add_frame(capture, walker->key,
                            facts[PHP_FACT_FILE] ? read_line(capture, config) : 0);
}

/* Generators that wait in `yield from` have one frame between them all, which has no function. It
 * leads to the outermost, and each to the next one in. */
static __always_inline int add_delegating_generator(struct capture *capture,
                                                    const struct php_config *config)
{
    struct walker *walker = walker_of(capture);
    u64 generator = walker->generator, outermost = peek(capture, walker->next + PHP_FRAME_THIS);

    walker->generator = peek(capture, generator + PHP_GENERATOR_DELEGATE);
    if (walker->generator &&
        peek(capture, walker->generator + PHP_GENERATOR_FRAME) != walker->last_added)
        return WALK_CONTINUE;
    if (!walker->generator || generator == outermost)
        walker->next = peek(capture, walker->next + PHP_FRAME_PREVIOUS);
    if (!walker->generator)
        return WALK_CONTINUE;
    walker->generator = generator == outermost ? 0 : outermost;
    walker->frame = peek(capture, generator + PHP_GENERATOR_FRAME);
    walker->function = peek(capture, walker->frame + PHP_FRAME_FUNCTION);
    return add_frame(capture, config);
}

/* php-fpm frees the script's name before the request's last code has run. */
GLOBAL int php_label(struct capture *capture, const struct php_config *config)
{
    NOT_NULL(capture && config);

    struct sample_record *sample = &capture->sample;
    u64 open_label =
        KEEPS_STATISTICS ? open_context_label(sample->thread.image, config->script) : 0;
    u64 used = peek(capture, peek(capture, config->heap) + PHP_HEAP_SIZE);
    u64 script = peek(capture, config->script);

    /* The CLI goes on pointing at the name after the last code has run and it is freed. It then
     * starts with the allocator's link, whose top bytes are zero. */
    if (!walker_of(capture)->next && !(peek_bytes(capture, script) >> 48))
        script = 0;
    sample->context =
        open_label
            ?: label_send_text(&sample->thread, RUNTIME_php, script, &walker_of(capture)->label);
    if (!sample->context)
        return 0;
    sample->heap_bytes = used ? used + 1 : 0;
    /* A request that is not open and runs no code yet is left for its hook to open. */
    if (KEEPS_STATISTICS && (open_label || walker_of(capture)->next))
        place_in_context(sample, config->script, RUNTIME_php, false);
    return 0;
}

GLOBAL int php_begin(struct capture *capture, const struct runtime_config *config)
{
    /* Another thread is an extension's, and runs no script. */
    if (!capture || !config || capture->sample.thread.tid != capture->sample.thread.pid)
        return WALK_COMPLETE;

    struct walker *walker = walker_of(capture);

    walker->next = peek(capture, config_of(config)->frame);
    walker->generator = walker->last_added = walker->named = walker->file = walker->file_hash = 0;
    php_label(capture, config_of(config));
    return WALK_CONTINUE;
}

GLOBAL int php_next(struct capture *capture, const struct runtime_config *config)
{
    NOT_NULL(capture && config);

    struct walker *walker = walker_of(capture);
    u64 frame = walker->next;

    if (walker->generator)
        return add_delegating_generator(capture, config_of(config));
    if (!frame)
        return WALK_COMPLETE;
    walker->function = peek_block(capture, frame + PHP_FRAME_FUNCTION);
    if (!walker->function && peek(capture, frame + PHP_FRAME_THIS)) {
        walker->generator = peek(capture, frame + PHP_FRAME_THIS);
        return WALK_CONTINUE;
    }
    walker->frame = frame;
    walker->next = peek(capture, frame + PHP_FRAME_PREVIOUS);

    /* A generator is made current just before it is linked to the frame that resumes it. */
    if (!walker->next && (peek32(capture, frame + PHP_FRAME_FLAGS) & PHP_FLAG_GENERATOR))
        return WALK_BAD_FRAME;

    int status = walker->function ? add_frame(capture, config_of(config)) : WALK_CONTINUE;

    if (status == WALK_CONTINUE && walker->function && capture->script.facts.words[PHP_FACT_FILE] &&
        (peek32(capture, frame + PHP_FRAME_FLAGS) & PHP_FLAG_ENTRY))
        script_mark_entry(capture, 0, 0);
    return status;
}
