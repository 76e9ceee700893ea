/* Walks the frames of one CPython thread state. */
#include "runtime/cpython_walker.h"

#define MAX_TEXT_SIZE 4096
#define MAX_HASHED_WORDS 32
#define NO_HASH (~0ULL)
#define REFERENCE_TAG_BITS 7ULL

#define FRAME_STACK_DEPTH_3_12 64
#define FRAME_VALUES_3_12 72
#define FRAME_IN_GENERATOR_3_12 72
#define LARGEST_EVALUATOR_FRAME 1024ULL

/* From 3.11 most frames lie just above their callers, so one read brings several. */
static __always_inline const u64 *load_frame(struct capture *capture,
                                             const struct cpython_offsets *offsets, u64 frame)
{
    struct walker *walker = walker_of(capture);
    const u64 *words = offsets->frames == CPYTHON_FRAME_OBJECTS
                           ? NULL
                           : peek_span(&capture->peeks, frame, offsets->frame_size);

    if (words)
        return words;
    return load_object(walker, frame, offsets->frame_size) ? (const u64 *)walker->object : NULL;
}

static __always_inline u64 field_of(const u64 *words, u64 offset)
{
    return words[offset % PEEK_LINE_SIZE / 8] >> offset % 8 * 8;
}

/* The size of a string object with its characters, or 0. */
GLOBAL u32 cpython_text_size(const struct cpython_offsets *offsets, u64 text)
{
    NOT_NULL(offsets);

    u32 state = read_target_word(text + offsets->text_state);
    u64 length = read_target_word(text + offsets->text_length);
    u64 size = cpython_text_data(offsets, state) + length * cpython_text_width(offsets, state);

    return size < MAX_TEXT_SIZE ? size : MAX_TEXT_SIZE;
}

/* Hashes a string object's characters. A long string counts by its end, where generated names
 * differ. The names of one module's functions were allocated together, so a block may bring
 * several. */
GLOBAL u64 cpython_hash_text(struct capture *capture, const struct cpython_offsets *offsets,
                             u64 text)
{
    NOT_NULL(capture && offsets);

    struct walker *walker = walker_of(capture);
    u64 length = peek_block(capture, text + offsets->text_length);
    u32 state = peek_block(capture, text + offsets->text_state);
    u64 size = length * cpython_text_width(offsets, state), most = 8ULL * MAX_HASHED_WORDS;

    /* These are kept in the walker, where the verifier has nothing to follow. */
    walker->text_at = text + cpython_text_data(offsets, state);
    walker->text_end = walker->text_at + size;
    walker->text_at += size > most ? (size - most + 7) & -8ULL : 0;
    walker->text_hash = size;
    for (int i = 0; i < MAX_HASHED_WORDS && walker->text_at < walker->text_end; i++) {
        u64 word = peek_block(capture, walker->text_at);
        u64 left = walker->text_end - walker->text_at;

        /* What follows the text is left over from another object. */
        walker->text_hash = hash_mix(walker->text_hash, left < 8 ? word << 8 * (8 - left) : word);
        walker->text_at += 8;
        barrier();
    }
    return walker->text_hash;
}

/* Most names were hashed when they were interned, and the hash follows a string's length. */
static __always_inline u64 hash_of_text(struct capture *capture,
                                        const struct cpython_offsets *offsets, u64 text)
{
    u64 hash = peek_block(capture, text + offsets->text_length + sizeof(u64));

    return hash != NO_HASH ? hash : cpython_hash_text(capture, offsets, text);
}

/* Before 3.12 nothing numbers a code object, and a new one often gets the address of one just
 * freed, as do its strings. So the check is made of the strings' characters. */
static __always_inline u64 content_check(struct capture *capture,
                                         const struct cpython_offsets *offsets, const u64 *code)
{
    struct walker *walker = walker_of(capture);
    u64 file = field_of(code, offsets->code_file);
    u64 name = field_of(code, offsets->code_qualified_name);
    /* The last is the length of the bytecode, or before 3.11 the counts of arguments. */
    u64 check = hash_mix(hash_mix(field_of(code, offsets->code_lines),
                                  (u32)field_of(code, offsets->code_first_line)),
                         field_of(code, offsets->object_type + 8));

    if (file != walker->file) {
        walker->file = file;
        walker->file_check = hash_of_text(capture, offsets, file);
    }
    return hash_mix(hash_mix(check, walker->file_check), hash_of_text(capture, offsets, name));
}

GLOBAL int cpython_send_code(struct capture *capture, const struct cpython_offsets *offsets)
{
    NOT_NULL(capture && offsets);

    struct walker *walker = walker_of(capture);

    load_object(walker, walker->code, offsets->code_lines + 8);

    u64 name = FIELD(u64, walker, offsets->code_qualified_name);
    u64 file = FIELD(u64, walker, offsets->code_file);
    u64 lines = FIELD(u64, walker, offsets->code_lines);

    function_add_memory(&capture->script, walker->code, offsets->code_size);
    function_add_memory(&capture->script, name, cpython_text_size(offsets, name));
    function_add_memory(&capture->script, file, cpython_text_size(offsets, file));
    function_add_memory(&capture->script, lines,
                        offsets->bytes_data + read_target_word(lines + offsets->bytes_length));
    return function_send(capture, walker->code_key, walker->code);
}

/* A module's code objects were allocated together. Once two are neighbours, one read brings more.
 */
static __always_inline const u64 *load_code_object(struct capture *capture, u64 code, u64 size)
{
    struct walker *walker = walker_of(capture);
    bool is_near = code - walker->code + PEEK_BLOCK_SIZE / 2 <= PEEK_BLOCK_SIZE;
    const u64 *words = is_near ? peek_span(&capture->peeks, code, size) : NULL;

    if (words)
        return words;
    return load_object(walker, code, size) ? (const u64 *)walker->object : NULL;
}

/* Makes `code` the walker's current code object. */
static __always_inline int load_code(struct capture *capture, const struct cpython_config *config,
                                     u64 code)
{
    const struct cpython_offsets *offsets = &config->offsets;
    struct walker *walker = walker_of(capture);
    /* The line table is the last field of use, unless each thread has its own bytecode. */
    const u64 *words = load_code_object(capture, code,
                                        offsets->code_bytecode_copies ? offsets->code_size
                                                                      : offsets->code_lines + 8);

    if (!words)
        return WALK_UNREADABLE;
    if (config->code_type && field_of(words, offsets->object_type) != config->code_type)
        return WALK_BAD_FRAME;
    walker->bytecode_copies = field_of(words, offsets->code_bytecode_copies);

    u64 check = offsets->code_version ? hash_mix(field_of(words, offsets->code_name),
                                                 (u32)field_of(words, offsets->code_version))
                                      : content_check(capture, offsets, words);

    walker->code = code;
    walker->code_key = script_function_key(capture, code, check);
    return WALK_CONTINUE;
}

static __always_inline u64 calling_cframe(const struct walker *walker,
                                          const struct cpython_offsets *offsets)
{
    return read_target_word(walker->cframe + offsets->cframe_previous);
}

/* Whether a _PyCFrame may rightly have no frame. Only the root one, near the end of the thread's
 * state, and a greenlet's first have none. What an earlier call has left on the stack may seem to
 * have none either. */
static __always_inline bool is_first_cframe(const struct walker *walker,
                                            const struct cpython_offsets *offsets, u64 cframe)
{
    u64 end_of_state = walker->thread + offsets->thread_id;

    return cframe - end_of_state < CPYTHON_OBJECT_SIZE ||
           read_target_word(cframe + offsets->cframe_previous) - end_of_state < CPYTHON_OBJECT_SIZE;
}

/* At an entry frame, whose predecessor is now `walker->frame`. */
static __always_inline int leave_native_call(struct walker *walker,
                                             const struct cpython_offsets *offsets)
{
    if (!walker->unconfirmed && offsets->frames != CPYTHON_ENTRY_FLAGS)
        return WALK_CONTINUE;

    u64 caller = calling_cframe(walker, offsets);

    if (walker->unconfirmed && (read_target_word(caller + offsets->cframe_frame) != walker->frame ||
                                (!walker->frame && !is_first_cframe(walker, offsets, caller))))
        return WALK_BAD_FRAME;
    walker->unconfirmed = 0;
    walker->cframe = caller;
    return WALK_CONTINUE;
}

/* The innermost native call is only starting, so the stack is its caller's. */
GLOBAL int cpython_skip_starting_call(struct capture *capture,
                                      const struct cpython_offsets *offsets)
{
    NOT_NULL(capture && offsets);

    struct walker *walker = walker_of(capture);

    script_rewind(capture, walker->unconfirmed - 1);
    walker->unconfirmed = walker->awaits_entry = 0;
    walker->cframe = calling_cframe(walker, offsets);
    if (!read_target(&walker->frame, sizeof(walker->frame), walker->cframe + offsets->cframe_frame))
        return WALK_UNREADABLE;
    return walker->frame || is_first_cframe(walker, offsets, walker->cframe) ? WALK_CONTINUE
                                                                             : WALK_BAD_FRAME;
}

/* As a generator yields, 3.12 may clear its link to its caller before that is current again. Only a
 * register has the caller then: a frame with the generator on top of its values, or else this
 * native call's entry frame. Returns 0 if no register does. */
GLOBAL u64 cpython_find_resumer(struct capture *capture, const struct cpython_offsets *offsets)
{
    NOT_NULL(capture && offsets);

    struct walker *walker = walker_of(capture);

    walker->entry_in_register = 0;
    for (int reg = 0; reg < REGISTER_COUNT; reg++) {
        u64 frame = capture->start.registers.value[reg];

        if (!could_be_pointer(frame) || !load_object(walker, frame, FRAME_VALUES_3_12))
            continue;
        if (FIELD(u8, walker, offsets->frame_entry) != offsets->frame_entry_owner) {
            u64 top = frame + FRAME_VALUES_3_12 + 8ULL * FIELD(u16, walker, FRAME_STACK_DEPTH_3_12);

            if (read_target_word(top - 8) == walker->first_frame - FRAME_IN_GENERATOR_3_12)
                return frame;
        } else if (frame - walker->cframe + LARGEST_EVALUATOR_FRAME < 2 * LARGEST_EVALUATOR_FRAME) {
            walker->entry_in_register = frame;
        }
    }
    return walker->entry_in_register;
}

static __always_inline int walk_frame(struct capture *capture, const struct cpython_config *config)
{
    const struct cpython_offsets *offsets = &config->offsets;
    struct walker *walker = walker_of(capture);
    u64 frame = walker->frame;
    const u64 *words = load_frame(capture, offsets, frame);

    if (!words)
        return WALK_UNREADABLE;

    u64 code = field_of(words, offsets->frame_code) & ~REFERENCE_TAG_BITS;
    u64 position = field_of(words, offsets->frame_instruction);
    u64 copy =
        offsets->frame_bytecode_index ? (u32)field_of(words, offsets->frame_bytecode_index) : 0;
    u8 entry = field_of(words, offsets->frame_entry);
    int status;

    walker->frame = field_of(words, offsets->frame_previous);
    if (offsets->frames == CPYTHON_ENTRY_FRAMES && entry >= offsets->frame_entry_owner) {
        walker->awaits_entry = false;
        script_mark_entry(capture, frame, 0);
        return leave_native_call(walker, offsets);
    }
    if (code != walker->code) {
        status = load_code(capture, config, code);
        if (status != WALK_CONTINUE)
            return status;
        if (!function_is_known(&capture->script, walker->code_key))
            cpython_send_code(capture, offsets);
    }

    if (copy)
        position -= read_target_word(walker->bytecode_copies + 8 * (copy + 1));
    else if (offsets->frames != CPYTHON_FRAME_OBJECTS)
        position -= code + offsets->code_size;
    status = script_add_frame(capture, walker->code_key, position);
    if (status != WALK_CONTINUE)
        return status;
    if (frame == walker->tasks[0].frame || frame == walker->tasks[1].frame)
        cpython_label_task(capture, config,
                           frame == walker->tasks[0].frame ? walker->tasks[0].object
                                                           : walker->tasks[1].object);

    walker->awaits_entry = false;
    if (offsets->frames == CPYTHON_FRAME_OBJECTS) {
        script_mark_entry(capture, 0, 0);
    } else if (offsets->frames == CPYTHON_ENTRY_FLAGS && entry) {
        script_mark_entry(capture, walker->cframe, 0);
        return leave_native_call(walker, offsets);
    } else {
        walker->awaits_entry = true;
    }
    return WALK_CONTINUE;
}

GLOBAL int cpython_walk_frame(struct capture *capture, const struct cpython_config *config)
{
    NOT_NULL(capture && config);

    struct walker *walker = walker_of(capture);

    /* A generator that yields or resumes is current for a moment while it has no caller. */
    if (!walker->frame && walker->unconfirmed &&
        capture->sample.script_count == walker->unconfirmed &&
        config->offsets.frames == CPYTHON_ENTRY_FRAMES)
        walker->frame = cpython_find_resumer(capture, &config->offsets);
    if (!walker->frame && walker->unconfirmed &&
        capture->sample.script_count >= walker->unconfirmed) {
        script_rewind(capture, walker->unconfirmed - 1);
        return WALK_BAD_FRAME;
    }

    int status = walker->frame ? walk_frame(capture, config) : WALK_BAD_FRAME;

    if (walker->unconfirmed && (status == WALK_BAD_FRAME || status == WALK_UNREADABLE))
        return cpython_skip_starting_call(capture, &config->offsets);
    return status;
}
