/* Names V8's frames. A frame's key is its code's address and the epoch, so a known one takes no
 * read but of the stack. The tracer finds the code and what is inlined there. */
#include "runtime/v8_walker.h"

GLOBAL u64 v8_type_of(struct capture *capture, u64 word)
{
    if (!capture || !v8_is_object(word))
        return 0;

    u64 map = peek_field(capture, word, 0);

    if (!v8_is_object(map))
        map = peek(capture, map);
    return v8_is_object(map) ? (u16)peek_field(capture, map, V8_MAP_TYPE) : 0;
}

/* Past the cache, whose inlined reads would take more stack than Linux 6.1 has left here. */
static __always_inline u64 read_field(u64 object, u64 offset)
{
    u64 address = object - 1 + offset;

    return read_target_word(address & -8ULL) >> address % 8 * 8;
}

GLOBAL int v8_note_function(struct capture *capture, const struct v8_config *config, u64 fp)
{
    NOT_NULL(capture && config);

    const struct walker *walker = walker_of(capture);
    u64 *facts = capture->script.facts.words;

    facts[V8_FACT_ISOLATE] = walker->isolate;
    facts[V8_FACT_SERIAL] = walker->serial;
    facts[V8_FACT_EPOCH] = walker->epoch;
    facts[V8_FACT_SHARED] = facts[V8_FACT_IDENTITY] = facts[V8_FACT_PATTERN] = 0;
    if (!fp || !v8_is_object(read_target_word(fp - V8_SLOT_CONTEXT)))
        return 0;

    u64 function = read_target_word(fp - V8_SLOT_FUNCTION);

    if (!v8_is_object(function))
        return 0;

    u64 shared = read_field(function, config->function_shared);
    u64 script = v8_is_object(shared) ? read_field(shared, config->shared_script) : 0;

    if (!v8_is_object(script))
        return 0;

    u64 map = read_field(script, 0);

    /* Under a debugger, a record that has the script may stand in its place. */
    if (v8_is_object(map) && (u16)read_field(map, V8_MAP_TYPE) == config->debug_type) {
        script = read_field(script, V8_DEBUG_SCRIPT);
        map = read_field(script, 0);
    }
    if (v8_is_object(map) && (u16)read_field(map, V8_MAP_TYPE) != config->script_type)
        return 0;
    facts[V8_FACT_SHARED] = shared;
    facts[V8_FACT_IDENTITY] = (read_field(script, V8_SCRIPT_ID) & -(1ULL << 32)) |
                              (u32)read_field(shared, config->shared_number);
    return 1;
}

static __always_inline u64 key_in_epoch(struct capture *capture, u64 address)
{
    const struct walker *walker = walker_of(capture);

    return script_function_key(capture, address, hash_mix(walker->serial, walker->epoch));
}

static __always_inline void send(struct capture *capture, u64 key, u64 label)
{
    function_add_facts(&capture->script);
    function_needs_process(&capture->script);
    function_send(capture, key, label);
}

GLOBAL int v8_name_builtin(struct capture *capture, u64 offset)
{
    NOT_NULL(capture);

    u64 label = V8_LABEL(V8_LABEL_BUILTIN, offset), key = script_function_key(capture, label, 0);

    if (!function_is_known(&capture->script, key)) {
        function_needs_process(&capture->script);
        function_send(capture, key, label);
    }
    script_name_native_frame(capture, key, 0);
    return 0;
}

GLOBAL int v8_name_interpreted(struct capture *capture, const struct v8_config *config, u64 fp)
{
    NOT_NULL(capture && config);

    const struct walker *walker = walker_of(capture);
    u64 key = key_in_epoch(capture, peek_block(capture, fp - V8_SLOT_BYTECODE));
    u64 position = fp == walker->live_frame ? walker->live_position
                                            : peek_block(capture, fp - V8_SLOT_POSITION) >> 32;

    if (!function_is_known(&capture->script, key) && v8_note_function(capture, config, fp))
        send(capture, key, V8_LABEL(V8_LABEL_INTERPRETED, 0));
    script_name_native_frame(capture, key, position);
    return 0;
}

GLOBAL int v8_name_function(struct capture *capture, const struct v8_config *config, u64 fp)
{
    NOT_NULL(capture && config);
    v8_note_function(capture, config, fp);

    u64 key = key_in_epoch(capture, capture->script.facts.words[V8_FACT_SHARED]);

    if (!function_is_known(&capture->script, key))
        send(capture, key, V8_LABEL(V8_LABEL_FUNCTION, 0));
    script_name_native_frame(capture, key, 0);
    return 0;
}

/* The source may be young, so it is copied before the next collection moves it. */
static __always_inline void note_pattern(struct capture *capture, const struct v8_config *config,
                                         u64 fp)
{
    u64 regexp = peek_block(capture, fp + V8_REGEXP_ARGUMENT);

    if (v8_type_of(capture, regexp) != config->regexp_type)
        return;
    capture->script.facts.words[V8_FACT_PATTERN] =
        peek_field(capture, regexp, config->regexp_source);
    function_add_memory(&capture->script, capture->script.facts.words[V8_FACT_PATTERN] - 1,
                        V8_PATTERN_COPIED);
}

GLOBAL int v8_name_compiled(struct capture *capture, const struct v8_config *config, u64 fp)
{
    NOT_NULL(capture && config);

    const struct registers *registers = &capture->native.registers;
    bool is_guess = !registers->interrupted && registers->pc == walker_of(capture)->guessed_pc &&
                    v8_note_function(capture, config, fp);
    u64 label = V8_LABEL(registers->interrupted ? V8_LABEL_INSTRUCTION
                         : is_guess             ? V8_LABEL_GUESS
                                                : V8_LABEL_CALL,
                         registers->pc);
    u64 key = key_in_epoch(
        capture, is_guess ? hash_mix(label, capture->script.facts.words[V8_FACT_IDENTITY]) : label);

    if (!function_is_known(&capture->script, key)) {
        if (!registers->interrupted &&
            v8_code_calls_bytecode(peek_bytes(capture, registers->pc - 8)))
            return 0;
        if (!v8_note_function(capture, config, fp) && fp)
            note_pattern(capture, config, fp);
        send(capture, key, label);
    }
    script_name_native_frame(capture, key, 0);
    return 1;
}
