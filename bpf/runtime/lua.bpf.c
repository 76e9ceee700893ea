/* Walks the calls of each Lua state that the thread is running, the innermost coroutine first. */
#include "runtime/lua_walker.h"

#define CALL_SIZE_5_1 40
#define CLOSURE_IS_C_5_1 10
#define TAG_LUA_CLOSURE 0x46
#define TAG_LIGHT_C_FUNCTION 0x16
#define CHECKED_NAMES 16
#define MAX_COPIED_NAMES 200
#define MAX_POSITION ((1U << CALL_DETAIL_SHIFT) - 1)
#define FILE_ENDING 0x61756c2e /* .lua */

static __always_inline const struct lua_array *array_of(const struct lua_layout *layout, u64 kind)
{
    return &layout->arrays[kind % 8];
}

/* The string at an index of the current array, or 0. */
static __always_inline u64 name_at(struct capture *capture, const struct lua_layout *layout,
                                   u64 index)
{
    struct walker *walker = walker_of(capture);
    const struct lua_array *array = array_of(layout, walker->array);
    u64 item = peek(capture, walker->proto + array->address) + index * array->stride;

    if (walker->array == LUA_CONSTANTS &&
        (peek8(capture, item + LUA_VALUE_TAG) & LUA_TYPE_MASK) != LUA_TYPE_STRING)
        return 0;
    return peek(capture, item);
}

static __always_inline u64 text_length(struct capture *capture, const struct lua_layout *layout,
                                       u64 text)
{
    u64 header = peek(capture, text + 8);

    return lua_text_length(&layout->state, header, peek(capture, text + 16));
}

static __always_inline u64 text_data(struct capture *capture, const struct lua_layout *layout,
                                     u64 text)
{
    return layout->state.minor >= 5 && lua_text_is_long(&layout->state, peek(capture, text + 8))
               ? peek(capture, text + LUA_TEXT_DATA)
               : text + LUA_TEXT_DATA;
}

/* Nothing numbers a prototype, and a new one often gets all the addresses of one just freed. A file
 * is known by its name. For any other chunk, the names in it are checked as well. */
GLOBAL int lua_check_proto(struct capture *capture, const struct lua_layout *layout)
{
    if (!capture || !layout)
        return 0;

    struct walker *walker = walker_of(capture);
    u64 proto = walker->proto, source = peek(capture, proto + layout->proto_source);

    if (source != walker->source) {
        u64 length = text_length(capture, layout, source),
            data = text_data(capture, layout, source);
        u64 tail = peek_bytes(capture, data + length - 8);

        walker->source = source;
        walker->source_check = hash_mix(hash_mix(length, peek32(capture, source + LUA_TEXT_HASH)),
                                        length < 8 ? 0 : tail);
        walker->source_is_file = peek8(capture, data) == '@' && tail >> 32 == FILE_ENDING;
    }

    u64 key =
        hash_mix(walker->source_check, peek(capture, proto + layout->arrays[LUA_CODE].address));

    key = hash_mix(key, peek32(capture, proto + layout->arrays[LUA_CODE].count));
    key = hash_mix(key, peek(capture, proto + layout->arrays[LUA_CONSTANTS].address));
    walker->proto_key = hash_mix(key, peek32(capture, proto + layout->proto_first_line));
    walker->checked_proto = proto;
    walker->array = walker->item = 0;
    walker->step = walker->source_is_file ? STEP_ADD_FRAME : STEP_CHECK_NAMES;
    return 0;
}

/* Returns the next of the prototype's strings, which may be 0. */
GLOBAL u64 lua_next_name(struct capture *capture, const struct lua_layout *layout, u32 limit)
{
    if (!capture || !layout)
        return 0;

    struct walker *walker = walker_of(capture);

    if (walker->item < limit &&
        walker->item < peek32(capture, walker->proto + array_of(layout, walker->array)->count))
        return name_at(capture, layout, walker->item++);
    walker->array++;
    walker->item = 0;
    return 0;
}

GLOBAL int lua_copy_proto(struct capture *capture, const struct lua_layout *layout)
{
    if (!capture || !layout)
        return 0;

    struct walker *walker = walker_of(capture);
    u64 source = peek(capture, walker->proto + layout->proto_source),
        length = text_length(capture, layout, source);

    function_add_memory(&capture->script, walker->proto, layout->proto_size);
    if (source) {
        function_add_memory(&capture->script, source, LUA_TEXT_DATA + 8);
        function_add_memory(&capture->script, text_data(capture, layout, source),
                            length < LUA_MAX_SOURCE ? length : LUA_MAX_SOURCE);
    }
    for (u64 kind = 0; kind < LUA_ARRAY_COUNT; kind++) {
        const struct lua_array *array = array_of(layout, kind);

        function_add_memory(&capture->script, peek(capture, walker->proto + array->address),
                            (u64)peek32(capture, walker->proto + array->count) * array->stride);
    }
    return 0;
}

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
    u64 offset = peek(capture, is_in_state ? walker->state.address + layout->state.position
                                           : walker->call + layout->call_position) -
                 code;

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
    u64 slot = peek(capture, walker->call + layout->call_function);
    u8 tag = peek8(capture, slot + LUA_VALUE_TAG);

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

static __always_inline int read_call(struct capture *capture, const struct lua_config *config)
{
    const struct lua_layout *layout = &config->layout;
    struct walker *walker = walker_of(capture);

    if (is_first_call(capture, &layout->state, walker->state.address, walker->call)) {
        end_entry(capture, config);
        walker->step = STEP_LEAVE_STATE;
        return walker->call ? WALK_CONTINUE : WALK_BAD_FRAME;
    }
    if (!read_function(capture, layout) || (walker->proto && !read_position(capture, layout))) {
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
    if (!capture || !layout)
        return 0;

    struct walker *walker = walker_of(capture);

    /* These look for a function's name among the loaded modules. */
    if (layout->state.minor > 1)
        function_needs_process(&capture->script);
    return function_send(capture, walker->key, walker->proto ?: LUA_LABEL_C_FUNCTION);
}

GLOBAL int lua_add_frame(struct capture *capture, const struct lua_config *config)
{
    if (!capture || !config)
        return WALK_BAD_FRAME;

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
    if (!capture || !layout)
        return 0;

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
    if (!capture || !config)
        return WALK_BAD_FRAME;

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
    if (!capture || !given)
        return WALK_BAD_FRAME;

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
