/* Walks the calls of each Lua state that the thread is running, the innermost coroutine first. */
#include "runtime/lua_walker.h"

#define CALL_SIZE_5_1 40
#define CLOSURE_IS_C_5_1 10
#define CALL_BASE_5_3 32
#define CALL_IS_LUA_5_3 2
#define OPCODE_5_3(instruction) ((instruction)&63)
#define SLOT_5_3(instruction) ((instruction) >> 6 & 255)
#define CALL_5_3 36
#define RETURN_5_3 38
#define VALUE_SIZE 16ULL
#define TAG_LUA_CLOSURE 0x46
#define TAG_LIGHT_C_FUNCTION 0x16
#define CHECKED_NAMES 16
#define MAX_COPIED_NAMES 200
#define MAX_POSITION ((1U << CALL_DETAIL_SHIFT) - 1)

/* Between the instructions that can fail or call, only a register has the position. */
static __always_inline u64 position_in_register(const struct capture *capture, u64 code, u64 size)
{
    for (int reg = REGISTER_COUNT - 1; reg >= 0; reg--) {
        u64 offset = capture->start.registers.value[reg] - code;

        if ((CALLEE_SAVED_REGISTERS >> reg & 1) && offset - 1 < size && offset % 4 == 0)
            return offset;
    }
    return 0;
}

static __always_inline int read_position(struct capture *capture, const struct lua_layout *layout)
{
    struct walker *walker = walker_of(capture);
    bool is_in_state = layout->state.minor == 1 && walker->is_innermost_call;
    u64 code = peek(capture, walker->proto + layout->arrays[LUA_CODE].address);
    u64 size = 4ULL * peek32(capture, walker->proto + layout->arrays[LUA_CODE].count);
    u64 saved = walker->call + layout->call_position;
    u64 position =
        peek(capture, is_in_state ? walker->state.address + layout->state.position : saved);

    /* The state's position lags. At a call it is still the caller's, and at a return the callee's.
     */
    if (is_in_state && position - code > size && position != peek(capture, saved - CALL_SIZE_5_1))
        position = peek(capture, saved);

    u64 offset = position - code;

    if (peek8(capture, walker->proto + LUA_OBJECT_TYPE) != layout->proto_type || offset > size)
        return 0;
    if (layout->state.minor != 3 && !capture->sample.script_count)
        offset = position_in_register(capture, code, size) ?: offset;
    walker->position = offset / 4 < MAX_POSITION ? offset / 4 : MAX_POSITION;
    return 1;
}

/* Returns 0 if the call's slot has no function. `proto` is 0 for one in C. */
static __always_inline int read_function(struct capture *capture, const struct lua_layout *layout)
{
    struct walker *walker = walker_of(capture);
    u64 slot = peek_block(capture, walker->call + layout->call_function);
    u8 tag = peek_block(capture, slot + LUA_VALUE_TAG);

    if ((tag & LUA_TYPE_MASK) != LUA_TYPE_FUNCTION)
        return 0;
    walker->value = peek(capture, slot);

    u64 body = tag == TAG_LIGHT_C_FUNCTION ? walker->value
                                           : peek(capture, walker->value + layout->closure_body);
    bool is_lua = layout->state.minor == 1 ? !peek8(capture, walker->value + CLOSURE_IS_C_5_1)
                                           : tag == TAG_LUA_CLOSURE;

    walker->proto = is_lua ? body : 0;
    walker->position = 0;
    walker->key = script_function_key(capture, body, walker->globals);
    return body != 0;
}

static __always_inline void end_entry(struct capture *capture, const struct lua_config *config)
{
    struct walker *walker = walker_of(capture);

    if (walker->awaits_entry)
        script_mark_entry(capture, config->evaluator_size ? 0 : walker->state.error_jump, 0);
    walker->awaits_entry = false;
}

static __always_inline void go_to_caller(struct capture *capture, const struct lua_layout *layout)
{
    struct walker *walker = walker_of(capture);

    walker->call = layout->state.minor == 1 ? walker->call - CALL_SIZE_5_1
                                            : peek(capture, walker->call + LUA_CALL_PREVIOUS);
    walker->is_innermost_call = false;
    walker->step = STEP_READ_CALL;
}

static __always_inline void read_flags(struct capture *capture, const struct lua_config *config)
{
    const struct lua_layout *layout = &config->layout;
    struct walker *walker = walker_of(capture);
    u32 flags = peek32(capture, walker->call + layout->call_flags);

    walker->is_tail_call = walker->proto && (flags & layout->flag_tail);
    walker->is_entry = flags & layout->flag_entry;
    if (!walker->proto)
        end_entry(capture, config);
    if (capture->sample.script_count > walker->first_frame)
        script_last_frame(capture)->offset |=
            ((flags & layout->flag_finalizer ? LUA_CALL_FINALIZER : 0) |
             (flags & layout->flag_hook ? LUA_CALL_HOOK : 0))
            << CALL_DETAIL_SHIFT;
}

/* 5.3 makes a call's record current before it fills that in. Until then it tells of a function that
 * has returned, in another slot than the one that the caller calls. */
GLOBAL int lua_call_is_left_over(struct capture *capture, const struct lua_layout *layout)
{
    NOT_NULL(capture && layout);

    u64 call = walker_of(capture)->call, caller = peek(capture, call + LUA_CALL_PREVIOUS);

    if (OPCODE_5_3(peek32(capture, peek(capture, call + layout->call_position) - 4)) !=
            RETURN_5_3 ||
        !(peek8(capture, caller + layout->call_flags) & CALL_IS_LUA_5_3))
        return 0;

    u32 calling = peek32(capture, peek(capture, caller + layout->call_position) - 4);
    u64 slot = peek(capture, caller + CALL_BASE_5_3) + VALUE_SIZE * SLOT_5_3(calling);

    return OPCODE_5_3(calling) == CALL_5_3 && slot != peek(capture, call + layout->call_function);
}

static __always_inline int read_call(struct capture *capture, const struct lua_config *config)
{
    const struct lua_layout *layout = &config->layout;
    struct walker *walker = walker_of(capture);

    if (is_first_call(capture, &layout->state, walker->state.address, walker->call)) {
        end_entry(capture, config);
        walker->step = STEP_LEAVE_STATE;
        return walker->call ? WALK_CONTINUE : WALK_BAD_FRAME;
    }
    if (!read_function(capture, layout) || (walker->proto && !read_position(capture, layout)) ||
        (walker->proto && walker->is_innermost_call && layout->state.minor == 3 &&
         lua_call_is_left_over(capture, layout))) {
        /* A function that returns, or makes a tail call, first overwrites itself. */
        if (!walker->is_innermost_call)
            return WALK_BAD_FRAME;
        go_to_caller(capture, layout);
        return WALK_CONTINUE;
    }
    read_flags(capture, config);
    walker->step = STEP_ADD_FRAME;
    if (walker->proto && walker->proto != walker->checked_proto)
        lua_check_proto(capture, layout);
    return WALK_CONTINUE;
}

GLOBAL int lua_send(struct capture *capture, const struct lua_layout *layout)
{
    NOT_NULL(capture && layout);

    struct walker *walker = walker_of(capture);

    /* Versions after 5.1 look for a function's name among the loaded modules. */
    if (layout->state.minor > 1)
        function_needs_process(&capture->script);
    return function_send(capture, walker->key, walker->proto ?: LUA_LABEL_C_FUNCTION);
}

GLOBAL int lua_add_frame(struct capture *capture, const struct lua_config *config)
{
    NOT_NULL(capture && config);

    struct walker *walker = walker_of(capture);
    int status = script_add_frame(
        capture, walker->key, walker->position | LUA_CALL_TAG(walker->value) << CALL_DETAIL_SHIFT);

    if (status == WALK_CONTINUE && walker->is_tail_call)
        status = script_add_frame(
            capture, label_send(&capture->sample.thread, RUNTIME_lua, LUA_LABEL_TAIL_CALL), 0);
    walker->awaits_entry = walker->proto != 0;
    if (walker->is_entry)
        end_entry(capture, config);
    go_to_caller(capture, &config->layout);
    return status;
}

static __always_inline int name_and_add_frame(struct capture *capture,
                                              const struct lua_config *config)
{
    struct walker *walker = walker_of(capture);

    if (walker->proto)
        walker->key = script_function_key(capture, walker->proto, walker->proto_key);
    if (function_is_known(&capture->script, walker->key))
        return lua_add_frame(capture, config);
    capture->script.facts.words[LUA_FACT_VALUE] = walker->value;
    capture->script.facts.words[LUA_FACT_GLOBALS] = walker->globals;
    function_add_facts(&capture->script);
    if (walker->proto)
        lua_copy_proto(capture, &config->layout);
    walker->array = walker->proto ? 0 : LUA_CODE;
    walker->item = 0;
    walker->step = STEP_COPY_NAMES;
    return WALK_CONTINUE;
}

GLOBAL int lua_label(struct capture *capture, const struct lua_state_layout *layout)
{
    NOT_NULL(capture && layout);

    u64 globals = walker_of(capture)->globals, state = main_thread_of(capture, layout, globals);
    u64 total = peek(capture, globals + layout->total_bytes);

    capture->sample.heap_bytes =
        lua_heap_bytes(layout, total, peek(capture, globals + layout->total_bytes + 8)) + 1;
    capture->sample.context =
        label_send(&capture->sample.thread, RUNTIME_lua,
                   lua_state_label(state, peek32(capture, globals + layout->seed)));
    if (KEEPS_STATISTICS)
        place_in_context(&capture->sample, state, RUNTIME_lua, false);
    return 0;
}

static __always_inline int enter_state(struct capture *capture, const struct lua_config *config)
{
    const struct lua_state_layout *layout = &config->layout.state;
    struct walker *walker = walker_of(capture);
    bool is_innermost = !walker->globals;

    if (!lua_take_state(capture)) {
        if (walker->search.is_full)
            return WALK_TRUNCATED;
        return is_innermost && walker->search.has_evaluator ? WALK_NOT_FOUND : WALK_COMPLETE;
    }
    walker->globals = peek(capture, walker->state.address + layout->globals);
    walker->call = peek(capture, walker->state.address + layout->call);
    walker->is_innermost_call = true;
    walker->first_frame = capture->sample.script_count;
    walker->step = STEP_READ_CALL;
    if (is_innermost)
        lua_label(capture, layout);
    return walk_settings()->features.script_frames ? WALK_CONTINUE : WALK_COMPLETE;
}

/* A C function at the bottom has no evaluator. It belongs inside the outermost protected call. */
static __always_inline int leave_state(struct capture *capture)
{
    struct walker *walker = walker_of(capture);
    u64 outer = peek(capture, walker->state.error_jump);

    if (outer > walker->state.error_jump) {
        walker->state.error_jump = outer;
        return WALK_CONTINUE;
    }
    if (capture->sample.script_count > walker->first_frame)
        script_mark_entry(capture, walker->state.error_jump, 0);
    walker->step = STEP_NEXT_STATE;
    return WALK_CONTINUE;
}

GLOBAL int lua_begin(struct capture *capture, const struct runtime_config *config)
{
    NOT_NULL(capture && config);

    struct walker *walker = walker_of(capture);

    __builtin_memset(&walker->search, 0, __builtin_offsetof(struct search, states));
    /* A fiber's stack lies anywhere, so a whole walk tells its end best. */
    walker->search.stack_size = (capture->sample.native_status == WALK_COMPLETE
                                     ? capture_last_native_frame(capture)->stack_address
                                     : capture_stack_top(capture)) -
                                capture->native.leaf_stack_pointer;
    walker->globals = walker->awaits_entry = walker->checked_proto = 0;
    walker->source = 1;
    walker->step = STEP_SEARCH;
    return config_of(config)->layout.state.minor ? WALK_CONTINUE : WALK_COMPLETE;
}

GLOBAL int lua_next(struct capture *capture, const struct runtime_config *given)
{
    NOT_NULL(capture && given);

    const struct lua_config *config = config_of(given);
    struct walker *walker = walker_of(capture);
    u64 name;

    switch (walker->step) {
    case STEP_SEARCH:
        if (!lua_search(capture, config))
            walker->step = STEP_NEXT_STATE;
        return WALK_CONTINUE;
    case STEP_NEXT_STATE:
        return enter_state(capture, config);
    case STEP_READ_CALL: {
        int status = read_call(capture, config);

        return status == WALK_CONTINUE && walker->step == STEP_ADD_FRAME
                   ? name_and_add_frame(capture, config)
                   : status;
    }
    case STEP_CHECK_NAMES:
        name = lua_next_name(capture, &config->layout, CHECKED_NAMES);
        walker->proto_key = hash_mix(walker->proto_key, peek32(capture, name + LUA_TEXT_HASH));
        if (walker->array == LUA_CODE)
            walker->step = STEP_ADD_FRAME;
        return WALK_CONTINUE;
    case STEP_ADD_FRAME:
        return name_and_add_frame(capture, config);
    case STEP_COPY_NAMES:
        if (walker->array == LUA_CODE) {
            lua_send(capture, &config->layout);
            return lua_add_frame(capture, config);
        }
        name = lua_next_name(capture, &config->layout, MAX_COPIED_NAMES);
        if (name)
            function_add_memory(&capture->script, name, LUA_TEXT_COPY_SIZE);
        if (walker->item == MAX_COPIED_NAMES)
            function_needs_process(&capture->script);
        return WALK_CONTINUE;
    default:
        return leave_state(capture);
    }
}
