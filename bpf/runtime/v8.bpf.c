/* Steps over the frames of V8's builtins and compiled code, and turns each into a script frame.
 *
 * All that code keeps a frame pointer, but the innermost may run without a frame of its own: a
 * function at its start and its end, and many builtins throughout. The frame pointer is then its
 * caller's, and following it would leave that caller out. */
#include "runtime/v8_walker.h"

#define MAX_FRAME_SIZE (16 << 20)
#define DEOPTIMIZER_SLOTS 4
#define DEOPTIMIZER_WORDS 32
#define MAX_PUSHED_WORDS 72 /* deoptimisation saves every register */

static __always_inline int return_to(struct capture *capture, u64 pc, u64 sp)
{
    capture->native.registers.by_frame_pointer = false;
    if (!pc)
        return WALK_BAD_FRAME;
    return step_to_caller(&capture->native.registers, pc, sp);
}

GLOBAL int v8_leave_frame(struct capture *capture)
{
    NOT_NULL(capture);

    u64 *value = capture->native.registers.value, fp = value[REGISTER_FP];

    if (fp - value[REGISTER_SP] > MAX_FRAME_SIZE || fp % 8)
        return WALK_BAD_FRAME;
    value[REGISTER_FP] = peek_block(capture, fp);

    u64 pc = peek_block(capture, fp + 8);
    int status = return_to(capture, pc, CALLER_SP(fp + 8));

    /* The way in from C++ saves registers above its record. */
    capture->native.registers.by_frame_pointer =
        HAS_LINK_REGISTER && pc - walker_of(capture)->code_start >= walker_of(capture)->code_size;
    return status;
}

/* The offset in the builtins' code. It is past their end for any other address. */
static __always_inline u64 builtin_offset(const struct walker *walker,
                                          const struct v8_config *config, u64 address)
{
    u64 in_copy = address - walker->builtins;

    return in_copy < config->builtins_size ? in_copy : address - config->builtins;
}

static __always_inline bool is_builtin(const struct walker *walker, const struct v8_config *config,
                                       u64 address)
{
    return builtin_offset(walker, config, address) < config->builtins_size;
}

GLOBAL int v8_returns_to_function(struct capture *capture, const struct v8_config *config, u64 word)
{
    NOT_NULL(capture && config);

    const struct walker *walker = walker_of(capture);
    bool is_in_builtins = is_builtin(walker, config, word);

    if (!is_in_builtins && word - walker->code_start >= walker->code_size)
        return 0;

    u64 before = peek_bytes(capture, word - 8);

    return is_in_builtins ? v8_code_calls_bytecode(before) : v8_code_ends_in_call(before, word);
}

/* The slots of an optimised frame may hold what an interpreted one has left there. */
GLOBAL int v8_looks_interpreted(struct capture *capture, const struct v8_config *config, u64 fp)
{
    NOT_NULL(capture && config);

    u64 bytecode = peek_block(capture, fp - V8_SLOT_BYTECODE);

    return fp - capture->native.registers.value[REGISTER_SP] >= V8_SLOT_POSITION &&
           !(u32)peek_block(capture, fp - V8_SLOT_POSITION) &&
           v8_type_of(capture, bytecode) == config->bytecode_type;
}

/* The interpreter stores its position in the frame only before it calls. */
static __always_inline void note_live_position(struct capture *capture,
                                               const struct v8_config *config, u64 fp)
{
    const struct registers *registers = &capture->native.registers;
    u64 bytecode = registers->value[V8_REGISTER_BYTECODE];
    u64 position = registers->value[V8_REGISTER_POSITION];

    if (registers->interrupted && bytecode == peek_block(capture, fp - V8_SLOT_BYTECODE) &&
        v8_is_object(bytecode) &&
        position + 1 - config->bytecode_start < peek_field(capture, bytecode, V8_ARRAY_LENGTH) >>
            32) {
        walker_of(capture)->live_frame = fp;
        walker_of(capture)->live_position = position;
    }
}

/* For a builtin that has pushed something, or has taken its return address off the stack to
 * rearrange the arguments. Returns 0 if it is nowhere. */
static __always_inline u64 guess_return_address(struct capture *capture,
                                                const struct v8_config *config, u64 fp)
{
    const struct registers *registers = &capture->native.registers;
    u64 slot = registers->value[REGISTER_SP], outer = peek_block(capture, fp + 8);

    for (int i = 0; i < REGISTER_COUNT && registers->interrupted; i++)
        if (registers->value[i] != outer &&
            v8_returns_to_function(capture, config, registers->value[i]))
            return registers->value[i];
    for (int i = 0; i < MAX_PUSHED_WORDS && (slot += 8) < fp - V8_SLOT_FUNCTION; i++) {
        u64 word = read_target_word(slot);

        if (v8_returns_to_function(capture, config, word))
            return word;
    }
    return 0;
}

/* The frame is a function's. The builtin is the interpreter, or was called and has no frame. */
static __always_inline int leave_builtin_in_function(struct capture *capture,
                                                     const struct v8_config *config, u64 fp)
{
    struct walker *walker = walker_of(capture);
    u64 sp = capture->native.registers.value[REGISTER_SP];

    note_live_position(capture, config, fp);
    if (v8_find_plain_return(capture, config)) {
        walker->guessed_pc = walker->caller_pc;
        return return_to(capture, walker->caller_pc, walker->caller_sp);
    }
    if (v8_looks_interpreted(capture, config, fp)) {
        v8_name_interpreted(capture, config, fp);
        return v8_leave_frame(capture);
    }

    u64 guess = walker->guessed_pc = guess_return_address(capture, config, fp);

    if (guess && (capture->native.registers.interrupted || guess != capture->native.registers.pc))
        return return_to(capture, guess, sp);
    v8_name_function(capture, config, fp);
    return v8_leave_frame(capture);
}

/* A frame that is being deoptimised has been taken off the stack, into a record that starts with
 * the isolate. That has the frame's address in its code, and later the caller's stack pointer,
 * frame pointer and return address. Returns the place of those three, or 0. */
GLOBAL u64 v8_find_deoptimized_caller(struct capture *capture)
{
    NOT_NULL(capture);

    struct registers *registers = &capture->native.registers;
    const struct walker *walker = walker_of(capture);
    u64 sp = registers->value[REGISTER_SP], record = 0, pc = 0;

    for (u64 i = 0; i < DEOPTIMIZER_SLOTS && !record; i++) {
        u64 word = read_target_word(sp + 8 * i);

        record = could_be_pointer(word) && read_target_word(word) == walker->isolate ? word : 0;
    }
    for (u64 i = 0; record && i < DEOPTIMIZER_WORDS; i++) {
        u64 at = record + 8 * i, word = read_target_word(at);

        /* In Node 18 the code's object, which comes first, lies there too. */
        if (word - walker->code_start < walker->code_size)
            pc = word;
        if (pc && word - sp < MAX_FRAME_SIZE && read_target_word(at + 8) - word < MAX_FRAME_SIZE) {
            registers->pc = pc;
            return at;
        }
    }
    return 0;
}

static __always_inline int leave_builtin(struct capture *capture, const struct v8_config *config)
{
    const struct registers *registers = &capture->native.registers;
    u64 sp = registers->value[REGISTER_SP], fp = registers->value[REGISTER_FP];
    bool has_function = fp - sp - V8_SLOT_FUNCTION <= MAX_FRAME_SIZE &&
                        v8_is_object(peek_block(capture, fp - V8_SLOT_CONTEXT));

    if (has_function && !registers->interrupted &&
        v8_code_calls_bytecode(peek_bytes(capture, registers->pc - 8))) {
        v8_name_interpreted(capture, config, fp);
        return v8_leave_frame(capture);
    }
    v8_name_builtin(capture,
                    builtin_offset(walker_of(capture), config, registers_code_address(registers)));
    if (registers->interrupted && v8_find_frameless_return(capture, config, true))
        return return_to(capture, walker_of(capture)->caller_pc, walker_of(capture)->caller_sp);

    u64 caller = fp < sp && !registers->interrupted ? v8_find_deoptimized_caller(capture) : 0;

    if (caller) {
        v8_name_compiled(capture, config, 0);
        capture->native.registers.value[REGISTER_FP] = read_target_word(caller + 8);
        return return_to(capture, read_target_word(caller + 16), read_target_word(caller));
    }
    /* Any other frame is a builtin's: this one's, or that of one that has called it. */
    if (has_function && v8_note_function(capture, config, fp))
        return leave_builtin_in_function(capture, config, fp);
    return v8_leave_frame(capture);
}

static __always_inline int leave_compiled(struct capture *capture, const struct v8_config *config)
{
    const struct registers *registers = &capture->native.registers;
    u64 sp = registers->value[REGISTER_SP], fp = registers->value[REGISTER_FP];

    if (registers->interrupted && v8_find_frameless_return(capture, config, false)) {
        v8_name_compiled(capture, config, 0);
        return return_to(capture, walker_of(capture)->caller_pc, walker_of(capture)->caller_sp);
    }
    if (!v8_name_compiled(capture, config, fp - sp - V8_SLOT_FUNCTION <= MAX_FRAME_SIZE ? fp : 0))
        v8_name_interpreted(capture, config, fp);
    return v8_leave_frame(capture);
}

struct isolate_search {
    struct capture *capture;
    const struct v8_config *config;
};

static long search_isolates(u32 turn __attribute__((unused)), struct isolate_search *search)
{
    return v8_try_isolate(search->capture, search->config) != 0;
}

static __always_inline bool has_isolate(struct capture *capture, const struct v8_config *config)
{
    struct isolate_search search = {capture, config};

    if (walker_of(capture)->time == capture->sample.time)
        return walker_of(capture)->isolate;
    if (v8_recall_isolate(capture, config))
        repeat(V8_MAX_ISOLATES, search_isolates, &search);
    return v8_read_isolate(capture, config);
}

GLOBAL int v8_step(struct capture *capture, const struct runtime_config *given)
{
    NOT_NULL(capture && given);

    const struct v8_config *config = config_of(given);
    const struct walker *walker = walker_of(capture);
    u64 address = registers_code_address(&capture->native.registers);

    if (!has_isolate(capture, config))
        return WALK_NOT_FOUND;
    if (is_builtin(walker, config, address))
        return leave_builtin(capture, config);
    return address - walker->code_start < walker->code_size ? leave_compiled(capture, config)
                                                            : WALK_NOT_FOUND;
}

/* Only the context and the phase are left to tell. The main isolate has no label. */
GLOBAL int v8_begin(struct capture *capture, const struct runtime_config *given)
{
    if (!capture || !given || !has_isolate(capture, config_of(given)))
        return WALK_COMPLETE;

    const struct walker *walker = walker_of(capture);
    struct sample_record *sample = &capture->sample;
    u8 state = peek8(capture, walker->isolate + config_of(given)->isolate_state);

    sample->place = (struct context_place){walker->isolate, walker->serial, RUNTIME_v8, false};
    if (state >= V8_STATE_GC && state <= V8_STATE_LAST_COMPILING)
        sample->phase =
            label_send(&sample->thread, RUNTIME_v8,
                       V8_LABEL(state == V8_STATE_GC ? V8_LABEL_GC : V8_LABEL_COMPILATION, 0));
    if (!walker->worker)
        return WALK_COMPLETE;

    u64 label = V8_LABEL(V8_LABEL_WORKER, walker->worker);

    sample->context = script_function_key(capture, label, walker->serial);
    if (!function_is_known(&capture->script, sample->context)) {
        function_add_memory(&capture->script, walker->worker, NODE_WORKER_END);
        function_needs_process(&capture->script);
        function_send(capture, sample->context, label);
    }
    return WALK_COMPLETE;
}

GLOBAL int v8_next(struct capture *capture, const struct runtime_config *config)
{
    return WALK_COMPLETE;
}
