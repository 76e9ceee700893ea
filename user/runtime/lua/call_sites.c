/* A Lua function has no name of its own. It is called by the name of the variable or field that
 * its caller took it from, which the caller's bytecode tells. */
#include "runtime/lua/lua.h"

#define NONE 0xff
#define OPCODES 128
#define MAX_DEPTH 32
#define OLD_CONSTANT_BIT 256

struct dialect {
    u8 move, load_constant, load_nil, get_upvalue, get_global, get_upvalue_field, get_table,
        get_field, self, jump, call, iterate, closure;
    u8 first_event, last_event; /* these have the event's number as an operand */
    const char *keeps_target;   /* the opcodes that do not write register A */
    const char *events[OPCODES];
};

static const struct dialect lua_5_1 = {
    .load_constant = 1,
    .load_nil = 3,
    .get_upvalue = 4,
    .get_global = 5,
    .get_upvalue_field = NONE,
    .get_table = 6,
    .get_field = NONE,
    .self = 11,
    .jump = 22,
    .call = 28,
    .iterate = 33,
    .closure = 36,
    .first_event = NONE,
    .keeps_target = (const char[]){7, 8, 9, 22, 23, 24, 25, 30, 33, 34, 35, 0},
};

static const struct dialect lua_5_3 = {
    .load_constant = 1,
    .load_nil = 4,
    .get_upvalue = 5,
    .get_global = NONE,
    .get_upvalue_field = 6,
    .get_table = 7,
    .get_field = NONE,
    .self = 12,
    .jump = 30,
    .call = 36,
    .iterate = 41,
    .closure = NONE,
    .first_event = NONE,
    .keeps_target = (const char[]){8, 9, 10, 30, 31, 32, 33, 34, 38, 41, 43, 46, 0},
    .events = {[6] = "__index",  "__index",     "__newindex", [10] = "__newindex",
               [12] = "__index", "__add",       "__sub",      "__mul",
               "__mod",          "__pow",       "__div",      "__idiv",
               "__band",         "__bor",       "__bxor",     "__shl",
               "__shr",          "__unm",       "__bnot",     [28] = "__len",
               "__concat",       [31] = "__eq", "__lt",       "__le"},
};

/* 5.5 only adds opcodes at the end. */
static const struct dialect lua_5_4 = {
    .load_constant = 3,
    .load_nil = 8,
    .get_upvalue = 9,
    .get_global = NONE,
    .get_upvalue_field = 11,
    .get_table = 12,
    .get_field = 14,
    .self = 20,
    .jump = 56,
    .call = 68,
    .iterate = 76,
    .closure = NONE,
    .first_event = 46,
    .last_event = 48,
    .keeps_target = (const char[]){10, 15, 16, 17, 18, 46, 47, 48, 54, 55, 56, 57, 58, 59, 60,
                                   61, 62, 63, 64, 65, 66, 70, 71, 72, 75, 76, 78, 82, 84, 0},
    .events = {[11] = "index", "index",    "index",        "index",       "newindex", "newindex",
               "newindex",     "newindex", [20] = "index", [49] = "unm",  "bnot",     [52] = "len",
               "concat",       "close",    [57] = "eq",    "lt",          "le",       [62] = "lt",
               "le",           "lt",       "le",           [70] = "close"},
};

struct caller {
    const struct dialect *dialect;
    struct reader parts;
    const u8 *code;
    u32 length;
    u8 minor;
};

struct operation {
    u32 code, a, b, c, wide;
    s32 distance;
    bool c_is_constant;
};

static struct operation operation_at(const struct caller *caller, u32 at)
{
    u32 word;

    memcpy(&word, caller->code + sizeof(word) * at, sizeof(word));
    if (caller->minor < 4)
        return (struct operation){word & 63,
                                  word >> 6 & 255,
                                  word >> 23,
                                  word >> 14 & 255,
                                  word >> 14,
                                  (s32)(word >> 14) - 131071,
                                  word >> 14 & OLD_CONSTANT_BIT};

    u32 code = word & 127;

    return (struct operation){
        code,
        word >> 7 & 255,
        word >> 16 & 255,
        word >> 24,
        word >> 15,
        (s32)(word >> 7) - 16777215,
        code != caller->dialect->get_table &&
            (code != caller->dialect->self || caller->minor >= 5 || (word >> 15 & 1))};
}

static const char *listed_name(const struct caller *caller, enum lua_part part, u32 index)
{
    struct reader names = lua_part(caller->parts, part);
    const char *name = NULL;

    for (u32 i = 0; i <= index && !names.failed; i++)
        name = reader_text(&names);
    return !names.failed && *name ? name : NULL;
}

/* Registers go to the locals that are alive, in order. */
static const char *local_name(const struct caller *caller, u32 at, u32 reg)
{
    struct reader locals = lua_part(caller->parts, LUA_PART_LOCALS);

    while (reader_left(&locals)) {
        u32 first = reader_unsigned(&locals, 4), end = reader_unsigned(&locals, 4);
        const char *name = reader_text(&locals);

        if (!locals.failed && at >= first && at < end && !reg--)
            return name;
    }
    return NULL;
}

/* In 5.1, what looks like moves to register 0 after a closure is the list of its upvalues. */
static bool is_upvalue_list(const struct caller *caller, u32 at)
{
    const struct dialect *dialect = caller->dialect;

    for (u32 before = at + 1; dialect->closure != NONE && before--;) {
        struct operation operation = operation_at(caller, before);

        if (operation.a ||
            (operation.code != dialect->move && operation.code != dialect->get_upvalue))
            return before < at && operation.code == dialect->closure;
    }
    return false;
}

static bool writes(const struct caller *caller, u32 at, u32 reg)
{
    const struct dialect *dialect = caller->dialect;
    struct operation operation = operation_at(caller, at);

    if (operation.code == dialect->load_nil)
        return reg >= operation.a && reg <= operation.b + (caller->minor > 1 ? operation.a : 0);
    if (operation.code == dialect->iterate)
        return reg >= operation.a + 2;
    if (operation.code - dialect->call <= 1)
        return reg >= operation.a;
    return reg == operation.a &&
           !memchr(dialect->keeps_target, (int)operation.code, strlen(dialect->keeps_target)) &&
           !is_upvalue_list(caller, at);
}

/* False if no instruction wrote the register before `end`, or if a jump may have passed it by. */
static bool find_writer(const struct caller *caller, u32 end, u32 reg, u32 *writer)
{
    for (*writer = end; *writer && !writes(caller, *writer - 1, reg);)
        --*writer;
    if (!(*writer)--)
        return false;
    for (u32 at = 0; at < *writer; at++) {
        struct operation operation = operation_at(caller, at);
        s64 target = (s64)at + 1 + operation.distance;

        if (operation.code == caller->dialect->jump && target > *writer && target <= end)
            return false;
    }
    return true;
}

static const char *key_name(const struct caller *caller, u32 at, struct operation operation)
{
    if (operation.c_is_constant)
        return listed_name(caller, LUA_PART_CONSTANTS, operation.c);
    if (local_name(caller, at, operation.c) || !find_writer(caller, at, operation.c, &at))
        return NULL;
    operation = operation_at(caller, at);
    return operation.code == caller->dialect->load_constant
               ? listed_name(caller, LUA_PART_CONSTANTS, operation.wide)
               : NULL;
}

static const char *register_name(const struct caller *caller, u32 at, u32 reg)
{
    const struct dialect *dialect = caller->dialect;

    for (int depth = 0; depth < MAX_DEPTH; depth++) {
        const char *local = local_name(caller, at, reg);

        if (local || !find_writer(caller, at, reg, &at))
            return local;

        struct operation operation = operation_at(caller, at);
        u32 code = operation.code;

        if (code == dialect->get_upvalue)
            return listed_name(caller, LUA_PART_UPVALUES, operation.b);
        if (code == dialect->get_global)
            return listed_name(caller, LUA_PART_CONSTANTS, operation.wide);
        if (code == dialect->get_upvalue_field || code == dialect->get_table ||
            code == dialect->get_field || code == dialect->self)
            return key_name(caller, at, operation);
        if (code != dialect->move || operation.b >= operation.a)
            break;
        reg = operation.b;
    }
    return NULL;
}

const char *lua_callee_name(struct reader parts, u32 position)
{
    static const char *const arithmetic[] = {[6] = "add", "sub",  "mul", "mod",  "pow", "div",
                                             "idiv",      "band", "bor", "bxor", "shl", "shr"};
    struct reader version = lua_part(parts, LUA_PART_VERSION),
                  code = lua_part(parts, LUA_PART_CODE);
    struct caller caller = {
        .parts = parts, .length = reader_left(&code) / sizeof(u32), .minor = reader_byte(&version)};

    if (!position || position > caller.length)
        return NULL;
    caller.code = reader_take(&code, reader_left(&code));
    caller.dialect = caller.minor == 1 ? &lua_5_1 : caller.minor == 3 ? &lua_5_3 : &lua_5_4;

    const struct dialect *dialect = caller.dialect;
    struct operation operation = operation_at(&caller, position - 1);
    const char *name;

    if (operation.code - dialect->call <= 1 ||
        (operation.code == dialect->iterate && caller.minor == 1))
        name = register_name(&caller, position - 1, operation.a);
    else if (operation.code == dialect->iterate)
        name = "for iterator";
    else if (operation.code >= dialect->first_event && operation.code <= dialect->last_event)
        name = operation.c < COUNT_OF(arithmetic) ? arithmetic[operation.c] : NULL;
    else
        name = dialect->events[operation.code];
    return name && *name ? name : NULL;
}
