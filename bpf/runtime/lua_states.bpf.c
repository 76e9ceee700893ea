/* Finds the Lua states that a thread is running.
 *
 * Lua has no global or thread-local variable. But a state that runs is in a register, or where a
 * native frame saved one, and a protected call or a resume points it at a jmp_buf on the stack of
 * the thread that runs it. That tells it from a stale pointer, and nested states from each other.
 */
#include "arch_runtimes.h"
#include "runtime/lua_walker.h"

#define MAX_JMP_BUF_FRAME (JMP_BUF_SIZE + 200)
#define BLIND_SEARCH_SIZE 4096
#define FRAMES_PER_STEP 4

GLOBAL int lua_add_state(struct search *search, u64 state, u64 error_jump)
{
    NOT_NULL(search);
    for (u64 i = 0; i < MAX_RUNNING_STATES && i < search->count; i++)
        if (search->states[i].address == state)
            return 0;
    if (search->count == MAX_RUNNING_STATES)
        search->is_full = true;
    else
        search->states[search->count++ % MAX_RUNNING_STATES] =
            (struct running_state){state, error_jump};
    return 0;
}

/* Returns its error jump if it is a state in a protected call on this thread, else 0. */
static __always_inline u64 consider(struct capture *capture, const struct lua_state_layout *layout,
                                    u64 state)
{
    struct search *search = &walker_of(capture)->search;

    if (peek8(capture, state + LUA_OBJECT_TYPE) != LUA_TYPE_THREAD)
        return 0;

    u64 globals = peek(capture, state + layout->globals);
    u64 main_thread = main_thread_of(capture, layout, globals);
    u64 error_jump = peek(capture, state + layout->error_jump);

    if (!globals || peek(capture, main_thread + layout->globals) != globals)
        return 0;
    if (error_jump - capture->native.leaf_stack_pointer < search->stack_size) {
        lua_add_state(search, state, error_jump);
        return error_jump;
    }
    if (!error_jump && !search->unprotected && !peek8(capture, state + layout->status) &&
        !is_first_call(capture, layout, state, peek(capture, state + layout->call)))
        search->unprotected = state;
    return 0;
}

/* Around setjmp() the compiler keeps the state in the frame itself, or in a register that the
 * callee saves. The thread's hint says where that was last time, and in which function's frame. */
static __always_inline void choose_words(struct capture *capture, const struct lua_config *config)
{
    struct search *search = &walker_of(capture)->search;
    const struct frame *frame = capture_native_frame(capture, search->frame++);
    bool is_lua = frame->runtime >> RUNTIME_lua & 1;

    if (is_lua && frame->offset - config->evaluator < config->evaluator_size)
        search->has_evaluator = search->has_loose_evaluator = true;
    search->word = search->end = frame->stack_address & -8ULL;
    search->frame_end = search->is_trying_hint = 0;
    if (search->frame == capture->sample.native_count) {
        search->has_loose_evaluator |= capture->sample.native_status != WALK_COMPLETE;
        search->end += search->is_second_pass && capture->sample.native_status != WALK_COMPLETE
                           ? BLIND_SEARCH_SIZE
                           : 0;
        return;
    }

    u64 end = (u64)frame[1].stack_address - CALL_PUSHES, size = end - search->word;

    if (is_lua && size >= JMP_BUF_SIZE && size <= MAX_JMP_BUF_FRAME) {
        search->word -= SAVED_REGISTERS_SIZE;
        search->frame_start = search->word;
        search->frame_code = frame->offset;
        search->frame_end = search->end = end;
        search->is_trying_hint = capture->script.hint >> 32 == frame->offset;
        search->word += search->is_trying_hint ? (u32)capture->script.hint : 0;
    } else if (search->is_second_pass) {
        u64 others = size > SAVED_REGISTERS_SIZE ? size - SAVED_REGISTERS_SIZE : 0;

        search->word += SAVES_REGISTERS_AT_BOTTOM ? 0 : others;
        search->end = end - (SAVES_REGISTERS_AT_BOTTOM ? others : 0);
    }
}

/* A state's error jump is in its innermost protected call. */
static __always_inline void settle_word(struct capture *capture, u64 error_jump)
{
    struct search *search = &walker_of(capture)->search;
    bool is_own = error_jump >= search->frame_start && error_jump < search->frame_end;

    if (is_own)
        capture->script.hint = search->frame_code << 32 | (search->word - 8 - search->frame_start);
    if (is_own || (search->is_trying_hint && error_jump && error_jump < search->frame_start)) {
        search->has_loose_evaluator = false;
        search->word = search->end;
    } else if (search->is_trying_hint) {
        search->word = search->frame_start;
    }
    search->is_trying_hint = false;
}

/* An evaluator outside every protected call that was found takes a look at all saved registers. */
static __always_inline int end_pass(struct search *search)
{
    if (search->has_loose_evaluator && !search->is_second_pass) {
        search->is_second_pass = true;
        search->frame = 0;
        return 1;
    }
    if (search->unprotected && search->has_evaluator && search->is_second_pass)
        lua_add_state(search, search->unprotected, -1);
    return 0;
}

GLOBAL int lua_search(struct capture *capture, const struct lua_config *config)
{
    NOT_NULL(capture && config);

    struct search *search = &walker_of(capture)->search;
    u64 word = 0;

    for (int i = 0; i < FRAMES_PER_STEP && search->word >= search->end &&
                    search->frame < capture->sample.native_count;
         i++)
        choose_words(capture, config);
    if (search->word < search->end) {
        word = peek(capture, search->word);
        search->word += 8;
    } else if (search->frame < capture->sample.native_count) {
        return 1;
    } else if (search->is_second_pass && search->register_count < REGISTER_COUNT) {
        word = capture->start.registers.value[search->register_count % REGISTER_COUNT];
        word = CALLEE_SAVED_REGISTERS >> search->register_count++ & 1 ? word : 0;
    } else {
        return end_pass(search);
    }

    bool could_be_state =
        could_be_pointer(word) && word - capture->native.leaf_stack_pointer >= search->stack_size;

    settle_word(capture, could_be_state ? consider(capture, &config->layout.state, word) : 0);
    return 1;
}

GLOBAL int lua_take_state(struct capture *capture)
{
    if (!capture || !walker_of(capture)->search.count)
        return 0;

    struct walker *walker = walker_of(capture);
    struct search *search = &walker->search;

    /* The last is taken out, and changes places with each that is further in. */
    walker->state = search->states[--search->count % MAX_RUNNING_STATES];
    for (u64 i = 0; i < MAX_RUNNING_STATES && i < search->count; i++) {
        struct running_state other = search->states[i];

        if (other.error_jump < walker->state.error_jump) {
            search->states[i] = walker->state;
            walker->state = other;
        }
    }
    return 1;
}
