/* What the parts of Lua's walker share. */
#pragma once

#include "walk/script.h"
#include "runtime/lua.h"

#define MAX_RUNNING_STATES 64

enum step {
    STEP_SEARCH,
    STEP_NEXT_STATE,
    STEP_READ_CALL,
    STEP_CHECK_NAMES,
    STEP_ADD_FRAME,
    STEP_COPY_NAMES,
    STEP_LEAVE_STATE,
};

struct running_state {
    u64 address;
    u64 error_jump;
};

struct search {
    u64 frame; /* the next native one */
    u64 word, end;
    u64 stack_size;
    u64 is_second_pass;
    u64 register_count;
    u64 has_evaluator;
    u64 has_loose_evaluator;
    u64 frame_start, frame_end, frame_code; /* of one that may hold a jmp_buf */
    u64 is_trying_hint;
    u64 is_full;
    u64 unprotected;
    u64 count;
    struct running_state states[MAX_RUNNING_STATES];
};

struct walker {
    u64 step;
    struct search search;
    struct running_state state;
    u64 globals;
    u64 call, is_innermost_call;
    u64 value, proto, position, is_tail_call, is_entry;
    u64 awaits_entry; /* the last frame is a Lua function's, and is not marked */
    u64 first_frame;  /* of this state */
    u64 key, checked_proto, proto_key;
    u64 source, source_check, source_is_file;
    u64 array, item;
};

DEFINE_WALKER_TYPES(struct walker, struct lua_config)

SHARED_INLINE u64 main_thread_of(struct capture *capture, const struct lua_state_layout *layout,
                                 u64 globals)
{
    return layout->minor >= 5 ? globals + layout->main_thread
                              : peek(capture, globals + layout->main_thread);
}

SHARED_INLINE bool is_first_call(struct capture *capture, const struct lua_state_layout *layout,
                                 u64 state, u64 call)
{
    return layout->minor == 1 ? call <= peek(capture, state + layout->first_call)
                              : !peek(capture, call + LUA_CALL_PREVIOUS);
}

/* Looks at one more word. Returns 0 at the end. */
int lua_search(struct capture *capture, const struct lua_config *config);

/* Moves the innermost of those that are left to `state`. Returns 0 if there is none. */
int lua_take_state(struct capture *capture);

/* These work on the walker's `proto`. lua_next_name() returns its next string, or 0 for an item
 * that is no string and at the end of each array. */
int lua_check_proto(struct capture *capture, const struct lua_layout *layout);
u64 lua_next_name(struct capture *capture, const struct lua_layout *layout, u32 limit);
int lua_copy_proto(struct capture *capture, const struct lua_layout *layout);
