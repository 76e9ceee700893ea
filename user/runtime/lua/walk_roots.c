/* Finds the states of a process, and where a walk of each starts. */
#include "runtime/lua/walk.h"

#include "arch.h"
#include "target/memory_file.h"

#include <stdio.h>

#define MAX_STATES 4096
#define MAX_SEARCHED_BYTES (4ULL << 30)
#define MAX_SEARCHED_OBJECTS 200000
#define OLD_THREAD_GLOBALS 120

/* A state's main thread and its globals are one allocation. */
#define MAX_STATE_SPAN 2048

struct states {
    ARRAY(u64) all;
};

static void search_page(struct lua_walk *walk, u64 page, struct states *states)
{
    const struct lua_state_layout *layout = &walk->layout.state;
    u64 words[SMALLEST_PAGE_SIZE / sizeof(u64)];

    if (!memory_read(walk->memory, page, words, sizeof(words)))
        return;
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        u64 state = page + i * sizeof(u64) - layout->globals;

        if (words[i] - state + MAX_STATE_SPAN < 2 * MAX_STATE_SPAN &&
            (u8)memory_u16(walk->memory, state + LUA_OBJECT_TYPE) == LUA_TYPE_THREAD &&
            lua_state_size(layout, walk->memory, state))
            array_push(&states->all, state);
    }
}

/* Nothing lists them, and one that is idle gets no tick. Returns false if it has not seen all. */
static bool find_states(struct lua_walk *walk, struct states *states)
{
    const struct memory_file *file = walk->memory->file;
    struct page_finder finder = {.file = file};
    u64 searched = 0;

    array_for_each (area, &file->areas.all) {
        for (u64 page = area->start;
             area_may_be_heap(area) &&
             (page = page_finder_next(&finder, page, area->end)) < area->end;
             page += SMALLEST_PAGE_SIZE) {
            searched += SMALLEST_PAGE_SIZE;
            if (searched > MAX_SEARCHED_BYTES || states->all.count >= MAX_STATES ||
                !graph_goes_on(walk->graph))
                return false;
            search_page(walk, page, states);
        }
    }
    return true;
}

struct variables {
    u32 context;
    struct buffer name; /* of the module, and a dot */
};

/* A module's table may be a collection too, so there only a constant of the code is a name. */
static void take_variable(struct lua_walk *walk, struct lua_value key, struct lua_value value,
                          void *context)
{
    struct variables *variables = context;
    size_t module_size = variables->name.size;
    u64 text = lua_object_of(walk, key), object = lua_object_of(walk, value);

    if (!object || graph_is_marked(walk->graph, object))
        return;
    if ((module_size && !table_get(&walk->constants, &text, sizeof(text))) ||
        !lua_read_identifier(walk, text, &variables->name))
        buffer_add_text(&variables->name, "[other variables]");
    graph_reach(walk->graph, (struct reference){object, 0, variables->context},
                graph_name(walk->graph, NAME_VARIABLE, buffer_text(&variables->name)));
    variables->name.size = module_size;
}

struct module_table {
    u64 table;
    u64 name; /* 0 for the globals */
};

struct module_tables {
    ARRAY(struct module_table) all;
};

static void claim_module(struct lua_walk *walk, struct lua_value key, struct lua_value value,
                         void *modules)
{
    u64 table = (value.tag & LUA_TYPE_MASK) == LUA_TYPE_TABLE ? lua_object_of(walk, value) : 0;

    if (table && lua_object_of(walk, key) && graph_mark(walk->graph, table))
        array_push(&((struct module_tables *)modules)->all, {table, key.word});
}

static u64 find_globals(struct lua_walk *walk, u64 state, u64 loaded)
{
    return walk->layout.state.minor == 1 ? memory_word(walk->memory, state + OLD_THREAD_GLOBALS)
                                         : lua_table_get(walk, loaded, "_G");
}

static void count_string_table(struct lua_walk *walk, u64 state)
{
    u64 globals = memory_word(walk->memory, state + walk->layout.state.globals);
    u64 size = memory_u32(walk->memory, globals + walk->heap.string_slots) * sizeof(u64);
    u32 name = graph_name(walk->graph, NAME_TYPE, "[table of strings]");

    if (size <= walk->state_bytes)
        graph_count(walk->graph, graph_step(walk->graph, walk->code_path, name),
                    (struct object_sums){1, size});
}

/* Globals and the fields of modules come first, then the main thread's locals, then the registry.
 */
static void walk_state(struct lua_walk *walk, u64 state)
{
    const size_t longest_module_name = 200;
    struct graph *graph = walk->graph;
    u64 registry =
        memory_word(walk->memory, memory_word(walk->memory, state + walk->layout.state.globals) +
                                      walk->heap.registry);
    u64 loaded = lua_table_get(walk, registry, "_LOADED"),
        globals = find_globals(walk, state, loaded);
    SCOPED struct module_tables modules = {0};
    char name[32];

    snprintf(name, sizeof(name), "0x%lx", state);

    struct variables variables = {.context = graph_add_context(graph, state, name)};

    walk->state_bytes = 2 * lua_state_size(&walk->layout.state, walk->memory, state);
    walk->code_path = graph_add_root(graph, variables.context, ROOT_OF_CODE);
    graph_mark(graph, state);
    if (globals && graph_mark(graph, globals))
        array_push(&modules.all, {globals, 0});
    if (loaded)
        lua_each_entry(walk, loaded, claim_module, &modules);
    array_for_each (module, &modules.all) {
        variables.name.size = 0;
        if (module->name && lua_read_text(&walk->layout, walk->memory, module->name,
                                          longest_module_name, &variables.name))
            buffer_add_byte(&variables.name, '.');
        lua_each_entry(walk, module->table, take_variable, &variables);
    }
    graph_count(
        graph, graph_step(graph, walk->code_path, walk->thread_name),
        (struct object_sums){1, lua_visit_thread(walk, state, variables.context, NAME_VARIABLE)});
    graph_run(graph);
    array_for_each (module, &modules.all)
        graph->visit(graph, (struct reference){module->table, 0, walk->code_path});
    graph_reach(graph, (struct reference){registry, 0, variables.context},
                graph_name(graph, NAME_VARIABLE, "[registry]"));
    graph_finish(graph);
    count_string_table(walk, state);
    buffer_free(&variables.name);
}

/* A short walk that keeps nothing but the constants. Functions lie close to the roots. */
static void find_constants(struct lua_walk *walk, u64 state)
{
    struct graph *graph = walk->graph;
    struct graph search = {graph->memory,
                           graph->deadline,
                           graph->visit,
                           walk,
                           .enough.objects = MAX_SEARCHED_OBJECTS,
                           .is_cancelled = graph->is_cancelled};

    table_free(&walk->constants);
    walk->graph = &search;
    walk->only_seeks_code = true;
    walk_state(walk, state);
    walk->only_seeks_code = false;
    walk->graph = graph;
    graph_free(&search);
}

void lua_walk_state(struct lua_walk *walk, u64 state)
{
    if (!walk->graph->is_cut_short)
        find_constants(walk, state);
    walk_state(walk, state);
}

bool lua_walk_objects(const struct runtime_instance *instance, struct graph *graph)
{
    SCOPED struct states states = {0};
    struct lua_walk walk;

    lua_walk_init(&walk, lua_layout_of(instance), graph);

    bool has_all = find_states(&walk, &states);

    array_for_each (state, &states.all) {
        page_cache_forget(graph->memory->cache);
        lua_walk_state(&walk, *state);
    }
    graph->is_cut_short |= !has_all;
    page_cache_forget(graph->memory->cache);

    /* A program that is about to end closes its state. */
    array_keep_if(&states.all, state, lua_state_size(&walk.layout.state, graph->memory, *state));
    lua_walk_free(&walk);
    return states.all.count;
}
