#include "runtime/lua/lua.h"

static const struct lua_layout lua_5_1 = {
    /* It has no seed. The allocator's argument stands in. */
    .state = {1, .status = 10, .globals = 32, .call = 40, .error_jump = 168, .position = 48,
              .first_call = 80, .total_bytes = 120, .seed = 24, .main_thread = 176},
    .arrays = {[LUA_CONSTANTS] = {16, 76, 16},
               [LUA_LOCALS] = {48, 92, 16},
               [LUA_UPVALUES] = {56, 72, 8},
               [LUA_CODE] = {24, 80, 4},
               [LUA_LINES] = {40, 84, 4}},
    .call_function = 8,
    .call_position = 24,
    .call_flags = 36,
    .closure_body = 32,
    .proto_type = 9,
    .proto_size = 120,
    .proto_source = 64,
    .proto_first_line = 96,
    .flag_tail = UINT32_MAX,
};

static const struct lua_layout lua_5_3 = {
    .state = {3, .status = 12, .globals = 24, .call = 32, .error_jump = 88, .total_bytes = 16,
              .seed = 80, .main_thread = 200},
    .arrays = {[LUA_CONSTANTS] = {48, 20, 16},
               [LUA_LOCALS] = {80, 36, 16},
               [LUA_UPVALUES] = {88, 16, 16},
               [LUA_CODE] = {56, 24, 4},
               [LUA_LINES] = {72, 28, 4}},
    .call_position = 40,
    .call_flags = 66,
    .closure_body = 24,
    .proto_type = 9,
    .proto_size = 120,
    .proto_source = 104,
    .proto_first_line = 40,
    .flag_hook = 1 << 2,
    .flag_entry = 1 << 3,
    .flag_tail = 1 << 5,
    .flag_finalizer = 1 << 8,
};

static const struct lua_layout lua_5_4 = {
    .state = {4, .status = 10, .globals = 24, .call = 32, .error_jump = 88, .total_bytes = 16,
              .seed = 96, .main_thread = 264},
    .arrays = {[LUA_CONSTANTS] = {56, 20, 16},
               [LUA_LOCALS] = {104, 36, 16},
               [LUA_UPVALUES] = {80, 16, 16},
               [LUA_CODE] = {64, 24, 4},
               [LUA_LINES] = {88, 28, 1},
               [LUA_ABSOLUTE_LINES] = {96, 40, 8}},
    .call_position = 32,
    .call_flags = 62,
    .closure_body = 24,
    .proto_type = 10,
    .proto_size = 128,
    .proto_source = 112,
    .proto_first_line = 44,
    .flag_entry = 1 << 2,
    .flag_hook = 1 << 3,
    .flag_tail = 1 << 5,
    .flag_finalizer = 1 << 7,
};

bool lua_layout_for(struct lua_layout *layout, int minor, int patch)
{
    *layout = minor == 1 ? lua_5_1 : minor == 3 ? lua_5_3 : lua_5_4;
    if (minor == 3 && patch == 3)
        layout->flag_finalizer = 0; /* its flags are one byte */
    if (minor == 5) {
        layout->state.minor = 5;
        layout->state.status = 11;
        layout->state.main_thread = 1416;
        layout->call_flags = 60;
        layout->flag_entry = 1 << 16;
        layout->flag_hook = 1 << 20;
        layout->flag_tail = 1 << 22;
        layout->flag_finalizer = 1 << 24;
    }
    return minor == 1 || minor == 5 || ((minor == 3 || minor == 4) && (patch < 0 || patch >= 3));
}
