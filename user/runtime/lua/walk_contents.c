/* What each kind of object takes, and what it refers to. */
#include "runtime/lua/walk.h"

#define VALUE_SIZE 16
#define TYPE_DATA 7
#define C_CLOSURE_VARIANT 0x20
#define OLD_CLOSURE_IS_C 10
#define OLD_CLOSURE_GLOBALS 24
#define THREAD_TOP 16
#define OLD_CALL_SIZE 40
#define CALL_BASE_5_3 32
#define MAX_STACK_VALUES (1 << 20)
#define MAX_ARRAY_LENGTH (1 << 24)
#define MAX_CALLS 4096
#define MAX_CONSTANTS (1 << 20)

struct local {
    u64 name;
    u32 start, end; /* of the instructions at which it is alive */
};

static const struct lua_heap_layout heap_5_1 = {.registry = 160,
                                                .string_slots = 12,
                                                .table_size = 64,
                                                .table_length = 56,
                                                .table_array = 24,
                                                .table_nodes = 32,
                                                .table_metatable = 16,
                                                .node_size = 40,
                                                .node_key_tag = 24,
                                                .closure_count = 11,
                                                .closure_upvalues = 40,
                                                .upvalue_size = 40,
                                                .upvalue_value = 16,
                                                .proto_children = 32,
                                                .proto_child_count = 88,
                                                .thread_size = 184,
                                                .thread_stack = 64,
                                                .thread_stack_end = 56};

static const struct lua_heap_layout heap_5_3 = {.registry = 64,
                                                .string_slots = 60,
                                                .table_size = 56,
                                                .table_length = 12,
                                                .table_array = 16,
                                                .table_nodes = 24,
                                                .table_metatable = 40,
                                                .node_size = 32,
                                                .node_key_tag = 24,
                                                .closure_count = 10,
                                                .closure_upvalues = 32,
                                                .upvalue_size = 32,
                                                .upvalue_value = 0,
                                                .proto_children = 64,
                                                .proto_child_count = 32,
                                                .thread_size = 216,
                                                .thread_stack = 56,
                                                .thread_stack_end = 48};

static struct lua_heap_layout heap_layout_for(int minor)
{
    struct lua_heap_layout heap = minor == 1 ? heap_5_1 : heap_5_3;

    if (minor >= 4) {
        heap.node_size = 24;
        heap.node_key_tag = 9;
        heap.upvalue_size = 40;
        heap.upvalue_value = 16;
        heap.proto_children = 72;
        heap.thread_stack = 48;
        heap.thread_stack_end = 40;
    }
    if (minor >= 5) {
        heap.table_size = 48;
        heap.table_metatable = 32;
    }
    return heap;
}

static u64 word_at(const struct lua_walk *walk, u64 address)
{
    return memory_word(walk->memory, address);
}

static void reach(struct lua_walk *walk, u64 object, u32 path, u32 name)
{
    if (object % sizeof(u64) == 0)
        graph_reach(walk->graph, (struct reference){object, 0, path}, name);
}

static void reach_values(struct lua_walk *walk, u64 first, u64 count, u32 path)
{
    for (u64 i = 0; i < count && graph_goes_on(walk->graph); i++)
        reach(walk, lua_object_of(walk, lua_value_at(walk, first + i * VALUE_SIZE)), path, NO_NAME);
}

struct proto_array {
    u64 address;
    u64 count;
    u64 stride;
};

static struct proto_array array_of(const struct lua_walk *walk, u64 proto, enum lua_array_kind kind)
{
    struct lua_array array = walk->layout.arrays[kind];

    return (struct proto_array){
        word_at(walk, proto + array.address),
        array.stride ? memory_u32(walk->memory, proto + array.count) % MAX_ARRAY_LENGTH : 0,
        array.stride};
}

static u64 visit_prototype(struct lua_walk *walk, u64 proto)
{
    u64 children = word_at(walk, proto + walk->heap.proto_children);
    u64 count = memory_u32(walk->memory, proto + walk->heap.proto_child_count) % MAX_ARRAY_LENGTH;
    u64 size = walk->layout.proto_size + count * sizeof(u64);

    reach(walk, word_at(walk, proto + walk->layout.proto_source), walk->code_path, NO_NAME);
    for (u64 i = 0; i < count && graph_goes_on(walk->graph); i++)
        reach(walk, word_at(walk, children + i * sizeof(u64)), walk->code_path, NO_NAME);
    for (int kind = 0; kind < LUA_ARRAY_COUNT; kind++) {
        struct proto_array array = array_of(walk, proto, kind);

        size += array.count * array.stride;
        for (u64 i = 0; kind <= LUA_UPVALUES && i < array.count && graph_goes_on(walk->graph);
             i++) {
            struct lua_value value = lua_value_at(walk, array.address + i * array.stride);
            u64 text = kind == LUA_CONSTANTS ? lua_object_of(walk, value) : value.word;

            if (text && kind == LUA_CONSTANTS && walk->only_seeks_code &&
                table_count(&walk->constants) < MAX_CONSTANTS)
                table_put(&walk->constants, &text, sizeof(text), NULL);
            reach(walk, text, walk->code_path, NO_NAME);
        }
    }
    return size;
}

static u32 name_of(struct lua_walk *walk, u64 text, enum name_kind kind)
{
    SCOPED struct buffer name = {0};

    if (kind == NAME_FIELD)
        buffer_add_byte(&name, '.');
    return lua_read_identifier(walk, text, &name)
               ? graph_name(walk->graph, kind, buffer_text(&name))
               : NO_NAME;
}

static bool is_c_closure(const struct lua_walk *walk, u64 closure)
{
    return walk->layout.state.minor == 1
               ? (u8)memory_u16(walk->memory, closure + OLD_CLOSURE_IS_C)
               : memory_u16(walk->memory, closure + LUA_OBJECT_TYPE) & C_CLOSURE_VARIANT;
}

static u64 visit_closure(struct lua_walk *walk, u64 closure, u32 path)
{
    const struct lua_heap_layout *heap = &walk->heap;
    u64 count = (u8)memory_u16(walk->memory, closure + heap->closure_count),
        first = closure + heap->closure_upvalues;
    u64 proto = word_at(walk, closure + walk->layout.closure_body),
        size = heap->closure_upvalues + count * sizeof(u64);

    if (walk->layout.state.minor == 1)
        reach(walk, word_at(walk, closure + OLD_CLOSURE_GLOBALS), path, NO_NAME);
    if (is_c_closure(walk, closure)) {
        reach_values(walk, first, count, path);
        return heap->closure_upvalues + count * VALUE_SIZE;
    }
    reach(walk, proto, walk->code_path, NO_NAME);
    for (u64 i = 0; i < count; i++) {
        u64 upvalue = word_at(walk, first + i * sizeof(u64));

        if (!upvalue || !graph_mark(walk->graph, upvalue))
            continue;

        u64 object =
            lua_object_of(walk, lua_value_at(walk, word_at(walk, upvalue + heap->upvalue_value)));

        size += heap->upvalue_size;
        if (!object || graph_is_marked(walk->graph, object))
            continue;

        struct proto_array names = array_of(walk, proto, LUA_UPVALUES);

        reach(walk, object, path,
              i < names.count
                  ? name_of(walk, word_at(walk, names.address + i * names.stride), NAME_FIELD)
                  : NO_NAME);
    }
    return size;
}

static u64 visit_data(struct lua_walk *walk, u64 data, u32 path)
{
    int minor = walk->layout.state.minor;
    u64 words[5] = {0};

    memory_read(walk->memory, data, words, sizeof(words));
    reach(walk, words[minor >= 4 ? 3 : 2], path, NO_NAME);
    if (minor == 1) {
        reach(walk, words[3], path, NO_NAME);
        return sizeof(words) + words[4];
    }

    /* After its type and its mark, it has the tag of its one value, or the count of its values. */
    u16 values = (u16)(words[1] >> 16);

    if (minor == 3) {
        reach(walk, lua_object_of(walk, (struct lua_value){words[4], (u8)values}), path, NO_NAME);
        return sizeof(words) + words[3];
    }
    reach_values(walk, data + sizeof(words), values, path);
    return (values ? sizeof(words) + (u64)values * VALUE_SIZE : sizeof(words) - sizeof(u64)) +
           words[2];
}

/* The locals that are alive at a function's position lie in their order, from its base on. */
static void reach_locals(struct lua_walk *walk, u64 call, u64 position, u32 path,
                         enum name_kind kind)
{
    int minor = walk->layout.state.minor;
    u64 slot = word_at(walk, call + walk->layout.call_function);
    struct lua_value function = lua_value_at(walk, slot);

    if ((function.tag & LUA_TYPE_MASK) != LUA_TYPE_FUNCTION || !lua_object_of(walk, function) ||
        is_c_closure(walk, function.word))
        return;

    u64 proto = word_at(walk, function.word + walk->layout.closure_body);
    u64 index = (position - array_of(walk, proto, LUA_CODE).address) / sizeof(u32) - 1;
    u64 next =
        minor >= 4 ? slot + VALUE_SIZE : word_at(walk, call + (minor == 3 ? CALL_BASE_5_3 : 0));
    struct proto_array locals = array_of(walk, proto, LUA_LOCALS);
    struct local local;

    for (u64 i = 0;
         i < locals.count && graph_goes_on(walk->graph) &&
         memory_read(walk->memory, locals.address + i * sizeof(local), &local, sizeof(local)) &&
         local.start <= index;
         i++) {
        u64 object = index < local.end ? lua_object_of(walk, lua_value_at(walk, next)) : 0;
        u32 name = object ? name_of(walk, local.name, kind) : NO_NAME;

        if (name != NO_NAME)
            reach(walk, object, path, name);
        next += index < local.end ? VALUE_SIZE : 0;
    }
}

u64 lua_visit_thread(struct lua_walk *walk, u64 thread, u32 path, enum name_kind kind)
{
    const struct lua_state_layout *state = &walk->layout.state;
    u64 stack = word_at(walk, thread + walk->heap.thread_stack);
    u64 size = word_at(walk, thread + walk->heap.thread_stack_end) - stack;
    u64 innermost = word_at(walk, thread + state->call),
        first_call = word_at(walk, thread + state->first_call);
    SCOPED ARRAY(u64) calls = {0};

    if (size > (u64)MAX_STACK_VALUES * VALUE_SIZE)
        return 0;
    for (u64 call = innermost; call && calls.count < MAX_CALLS;) {
        array_push(&calls, call);
        if (state->minor > 1)
            call = word_at(walk, call + LUA_CALL_PREVIOUS);
        else /* 5.1 keeps its calls in an array */
            call = call > first_call ? call - OLD_CALL_SIZE : 0;
    }
    /* The outermost function that has an object is the one that keeps it. */
    for (size_t i = calls.count; i-- && graph_goes_on(walk->graph);)
        reach_locals(walk, calls.items[i],
                     word_at(walk, state->minor == 1 && !i
                                       ? thread + state->position
                                       : calls.items[i] + walk->layout.call_position),
                     path, kind);

    /* While a function runs, the thread's top may be out of date. */
    u64 used = word_at(walk, thread + THREAD_TOP) - stack;

    if (kind == NAME_VARIABLE)
        path = graph_add_root(walk->graph, path, ROOT_WITHOUT_VARIABLE);
    reach_values(walk, stack, MIN(used, size) / VALUE_SIZE, path);
    return walk->heap.thread_size + size + calls.count * OLD_CALL_SIZE;
}

static u64 text_size(const struct lua_walk *walk, u64 text, u64 header)
{
    const struct lua_state_layout *state = &walk->layout.state;
    bool has_pointer = state->minor >= 5 && lua_text_is_long(state, header);

    return LUA_TEXT_DATA + has_pointer * sizeof(u64) +
           lua_text_length(state, header, word_at(walk, text + 2 * sizeof(u64))) + 1;
}

static void visit(struct graph *graph, struct reference reference)
{
    struct lua_walk *walk = graph->reader;
    u64 object = reference.address, header = word_at(walk, object + LUA_OBJECT_TYPE), size = 0;
    u8 type = header & LUA_TYPE_MASK;
    u32 name = type == LUA_TYPE_STRING     ? walk->text_name
               : type == LUA_TYPE_TABLE    ? walk->table_name
               : type == LUA_TYPE_FUNCTION ? walk->function_name
               : type == TYPE_DATA         ? walk->data_name
               : type == LUA_TYPE_THREAD   ? walk->thread_name
                                           : walk->prototype_name;

    if (type < LUA_TYPE_STRING || (type > LUA_TYPE_THREAD && type != walk->layout.proto_type))
        return;

    u32 path = graph_step(graph, reference.path, name);

    if (type == LUA_TYPE_STRING)
        size = text_size(walk, object, header);
    else if (type == LUA_TYPE_TABLE)
        size = lua_visit_table(walk, object, path);
    else if (type == LUA_TYPE_FUNCTION)
        size = visit_closure(walk, object, path);
    else if (type == TYPE_DATA)
        size = visit_data(walk, object, path);
    else if (type == LUA_TYPE_THREAD)
        size = lua_visit_thread(walk, object, path, NAME_FIELD);
    else
        size = visit_prototype(walk, object);
    if (size && size <= walk->state_bytes)
        graph_count(graph, path, (struct object_sums){1, size});
}

void lua_walk_init(struct lua_walk *walk, const struct lua_layout *layout, struct graph *graph)
{
    const enum name_kind kind = NAME_TYPE | NAME_IS_GENERIC;

    *walk = (struct lua_walk){graph,
                              graph->memory,
                              *layout,
                              heap_layout_for(layout->state.minor),
                              TABLE_OF(u32),
                              TABLE_OF(u8),
                              .table_name = graph_name(graph, kind, "table"),
                              .text_name = graph_name(graph, kind, "string"),
                              .function_name = graph_name(graph, kind, "function"),
                              .data_name = graph_name(graph, kind, "userdata"),
                              .thread_name = graph_name(graph, kind, "thread"),
                              .prototype_name = graph_name(graph, kind, "prototype")};
    graph->visit = visit;
    graph->reader = walk;
}

void lua_walk_free(struct lua_walk *walk)
{
    table_free(&walk->constants);
    table_free(&walk->weaknesses);
    walk->graph->reader = NULL;
}
