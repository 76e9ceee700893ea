/* Runs where a Lua state is made or closed. */
#include "runtime/lua.h"
#include "uprobe/counting.h"
#include "walk/script.h"

_Static_assert(sizeof(struct lua_state_layout) <= HOOK_WORDS * sizeof(u64), "too large");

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
