/* Finds the Lua states that a thread is running, and follows their lives.
 *
 * Lua has no global or thread-local variable. But a state that runs is in a register, or where a
 * native frame saved one, and a protected call or a resume points it at a jmp_buf on the stack of
 * the thread that runs it. That tells it from a stale pointer, and nested states from each other.
 */
#include "core/counting.h"
#include "runtime/lua_walker.h"

#define SAVED_REGISTERS_SIZE 56
#define JMP_BUF_SIZE 200
#define MAX_JMP_BUF_FRAME 400
#define BLIND_SEARCH_SIZE 4096

_Static_assert(sizeof(struct lua_state_layout) <= HOOK_WORDS * sizeof(u64), "too large");

/* A fiber's stack lies anywhere, so a whole walk tells its end best. */
static __always_inline bool is_on_this_stack(struct capture *capture, u64 address)
{
    u64 top = capture->sample.native_status == WALK_COMPLETE
                  ? capture_last_native_frame(capture)->stack_address
                  : capture_stack_top(capture);

    return address >= capture->native.leaf_stack_pointer && address < top;
}

GLOBAL int lua_add_state(struct search *search, u64 state, u64 error_jump)
{
    if (!search)
        return 0;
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

static __always_inline void consider(struct capture *capture, const struct lua_state_layout *layout,
                                     u64 state)
{
    struct search *search = &walker_of(capture)->search;

    if (!could_be_pointer(state) || is_on_this_stack(capture, state) ||
        peek8(capture, state + LUA_OBJECT_TYPE) != LUA_TYPE_THREAD)
        return;

    u64 globals = peek(capture, state + layout->globals);
    u64 main_thread = main_thread_of(capture, layout, globals);
    u64 error_jump = peek(capture, state + layout->error_jump);

    if (!globals || peek(capture, main_thread + layout->globals) != globals)
        return;
    if (is_on_this_stack(capture, error_jump)) {
        search->has_main_thread |= state == main_thread;
        lua_add_state(search, state, error_jump);
    } else if (!error_jump && !search->unprotected && !peek8(capture, state + layout->status) &&
               !is_first_call(capture, layout, state, peek(capture, state + layout->call))) {
        search->unprotected = state;
    }
}

/* Around setjmp() the compiler keeps the state in the frame itself. */
static __always_inline void choose_words(struct capture *capture, const struct lua_config *config)
{
    struct search *search = &walker_of(capture)->search;
    const struct frame *frame = capture_native_frame(capture, search->frame++);
    bool is_lua = frame->runtime >> RUNTIME_lua & 1;

    search->has_evaluator |= is_lua && frame->offset - config->evaluator < config->evaluator_size;
    search->word = search->end = frame->stack_address & -8ULL;
    if (search->frame == capture->sample.native_count) {
        search->end += capture->sample.native_status == WALK_COMPLETE ? 0 : BLIND_SEARCH_SIZE;
        return;
    }
    if (!is_lua && search->count)
        return;
    search->end = frame[1].stack_address - 8;

    u64 size = search->end - search->word;

    if (size > SAVED_REGISTERS_SIZE &&
        !(is_lua && size >= JMP_BUF_SIZE && size <= MAX_JMP_BUF_FRAME))
        search->word = search->end - SAVED_REGISTERS_SIZE;
}

GLOBAL int lua_search(struct capture *capture, const struct lua_config *config)
{
    if (!capture || !config)
        return 0;

    struct search *search = &walker_of(capture)->search;
    u64 word;

    if (search->register_count < REGISTER_COUNT) {
        word = capture->native.leaf.value[search->register_count % REGISTER_COUNT];
        word = CALLEE_SAVED_REGISTERS >> search->register_count++ & 1 ? word : 0;
    } else if (search->word < search->end) {
        word = peek(capture, search->word);
        search->word += 8;
    } else if (search->frame < capture->sample.native_count) {
        choose_words(capture, config);
        return 1;
    } else {
        /* A call with no protection can only be the outermost. */
        if (search->unprotected && search->has_evaluator && !search->has_main_thread)
            lua_add_state(search, search->unprotected, -1);
        return 0;
    }
    consider(capture, &config->layout.state, word);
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

GLOBAL int lua_hook(struct probe_thread *thread, const struct probe_action *action)
{
    struct counting *counting = counting_now();

    if (!thread || !action || !counting)
        return 0;

    const struct lua_state_layout *layout = (const struct lua_state_layout *)action->words;
    u64 given = thread->event.registers[(action->hook == LUA_HOOK_OPEN ? action->result_register
                                                                       : ARGUMENT_REGISTER(0)) %
                                        REGISTER_COUNT];
    u64 globals = read_target_word(given + layout->globals), image = thread->key.image;
    u64 state = layout->minor >= 5 ? globals + layout->main_thread
                                   : read_target_word(globals + layout->main_thread);
    u64 total = globals + layout->total_bytes;

    if (!globals || read_target_word(state + layout->globals) != globals)
        return 0;

    counting->place = (struct context_place){state, 0, RUNTIME_lua, false};
    context_open(image, &counting->place,
                 label_send(&thread->key, RUNTIME_lua,
                            lua_state_label(state, read_target_word(globals + layout->seed))));
    context_set_heap(image, state,
                     lua_heap_bytes(layout, read_target_word(total), read_target_word(total + 8)) +
                         1);
    if (action->hook == LUA_HOOK_CLOSE)
        context_close(thread, counting, state);
    return 0;
}
