/* Where a walk of an isolate starts: the variables at the top of the program's own modules, then
 * its globals, its stack, Node's modules, and last what only native code holds. */
#include "runtime/v8/walk.h"

#include "base/text.h"

#define MAX_SOUGHT_OBJECTS 300000
#define SEARCHED_WORDS 10240
#define STACK_SIZE (32 * 1024) /* of a thread in JavaScript, whose stack pointer is not known */
#define STATE_AFTER_ENTRY 16   /* from where JavaScript was entered to the isolate's state */

/* Native code holds objects by handles. Those come in blocks, which end in these words. */
#define HANDLE_SIZE 32
#define HANDLE_FLAGS 11
#define HANDLE_IS_STRONG 1
#define HANDLE_IS_WEAK 2
#define BLOCK_NEXT (256 * HANDLE_SIZE)
#define BLOCK_OWNER (BLOCK_NEXT + 8)
#define MAX_BLOCKS (1 << 16)

/* The isolate points to their owner, and that to a record of its blocks. Each points back. */
static u64 find_first_block(const struct memory *memory, u64 isolate)
{
    for (u64 i = 0; i < SEARCHED_WORDS; i++) {
        u64 owner = memory_word(memory, isolate + 8 * i);

        if (owner % 8 || owner - isolate < 8 * SEARCHED_WORDS / 2 ||
            memory_word(memory, owner) != isolate)
            continue;
        for (u64 field = owner + 8; field <= owner + 24; field += 8) {
            u64 record = memory_word(memory, field), block = memory_word(memory, record + 8);

            if (memory_word(memory, record) == owner &&
                memory_word(memory, block + BLOCK_OWNER) == owner)
                return block;
        }
    }
    return 0;
}

static void reach_handles(struct v8_walk *walk, u64 block, u32 path)
{
    const struct memory *memory = walk->v8.memory;

    for (int i = 0; block && i < MAX_BLOCKS && graph_goes_on(walk->graph);
         i++, block = memory_word(memory, block + BLOCK_NEXT)) {
        for (u64 handle = block; handle < block + BLOCK_NEXT; handle += HANDLE_SIZE) {
            u8 state = memory_u16(memory, handle + HANDLE_FLAGS) & 3;
            u64 word = memory_word(memory, handle);

            if (state == HANDLE_IS_STRONG)
                v8_reach(walk, word, path, NO_NAME);
            else if (state == HANDLE_IS_WEAK && v8_is_object(word))
                graph_reach_weakly(walk->graph, (struct reference){word - 1, 0, path}, NO_NAME);
        }
    }
}

static void reach_from_stack(struct v8_walk *walk, u64 isolate, u32 path)
{
    const struct memory *memory = walk->v8.memory;
    u64 top = memory_word(memory, isolate + walk->v8.config->isolate_state - STATE_AFTER_ENTRY);

    for (u64 used = 8; top && used <= STACK_SIZE; used += 8)
        v8_reach(walk, memory_word(memory, top - used), path, NO_NAME);
}

/* A short walk that keeps nothing but names and scopes. Functions lie close to the roots. */
static void find_code(struct v8_walk *walk, u64 isolate, u64 handles)
{
    struct graph *graph = walk->graph;
    struct graph search = {graph->memory,
                           graph->deadline,
                           graph->visit,
                           walk,
                           .enough.objects = MAX_SOUGHT_OBJECTS,
                           .is_cancelled = graph->is_cancelled};

    walk->graph = &search;
    walk->only_seeks_code = true;
    reach_handles(walk, handles, NO_PATH);
    reach_from_stack(walk, isolate, NO_PATH);
    graph_finish(&search);
    v8_walk_forget_names(walk);
    walk->only_seeks_code = false;
    walk->graph = graph;
    graph_free(&search);
}

static void reach_modules(struct v8_walk *walk, u32 context, bool of_node)
{
    table_for_each (const struct v8_top_scope, scope, &walk->top_scopes) {
        SCOPED struct buffer file = {0};

        v8_read_file_name(walk->v8, v8_script_of(walk->v8, scope->shared), &file);

        const char *path = buffer_text(&file);

        if (text_starts_with(path, "node:") == of_node)
            v8_reach_variables(walk, scope->context, context,
                               of_node ? path : text_base_name(path));
    }
}

/* A global is a cell in a table, with its name and its value. */
static void reach_globals(struct v8_walk *walk, u64 global, u32 context)
{
    struct v8 v8 = walk->v8;
    u64 table = v8_field(v8, global, V8_OBJECT_PROPERTIES);

    for (u32 i = 0; i < v8_length(v8, table) && graph_goes_on(walk->graph); i++) {
        u64 cell = v8_item(v8, table, i);

        if (v8_type(v8, cell) == walk->constants->cell_type) {
            u32 name = v8_constant_name(walk, NAME_VARIABLE, "globalThis.",
                                        v8_field(v8, cell, V8_CELL_NAME));

            v8_reach(walk, v8_field(v8, cell, V8_CELL_VALUE), context,
                     name
                         ?: graph_name(walk->graph, NAME_VARIABLE, "globalThis.[other variables]"));
        }
    }
}

static void walk_isolate(struct v8 v8, const struct node_isolate *isolate, struct graph *graph)
{
    u64 handles = find_first_block(v8.memory, isolate->address);
    SCOPED struct buffer name = {0};
    struct v8_walk walk;

    v8_walk_init(&walk, v8, graph);
    find_code(&walk, isolate->address, handles);
    node_read_worker_name(v8, isolate->worker, &name);

    u32 context = graph_add_context(graph, isolate->address, buffer_text(&name));

    graph->has_gaps |= !handles;
    walk.code_path = graph_add_root(graph, context, ROOT_OF_CODE);
    /* So that no variable is taken to hold a module or a realm. */
    table_for_each (const struct v8_top_scope, scope, &walk.top_scopes)
        graph_mark(graph, scope->context - 1);
    for (EACH_ID(id, &walk.realms))
        graph_mark(graph, *(const u64 *)table_key(&walk.realms, id, NULL) - 1);
    for (EACH_ID(id, &walk.globals))
        graph_mark(graph, *(const u64 *)table_key(&walk.globals, id, NULL) - 1);
    reach_modules(&walk, context, false);
    for (EACH_ID(id, &walk.globals))
        reach_globals(&walk, *(const u64 *)table_key(&walk.globals, id, NULL), context);
    graph_run(graph);
    reach_modules(&walk, context, true);
    reach_from_stack(&walk, isolate->address, graph_add_root(graph, context, "[local variables]"));
    graph_run(graph);
    reach_handles(&walk, handles, graph_add_root(graph, context, ROOT_WITHOUT_VARIABLE));
    for (EACH_ID(id, &walk.realms))
        graph->visit(graph, (struct reference){*(const u64 *)table_key(&walk.realms, id, NULL) - 1,
                                               0, walk.code_path});
    graph_finish(graph);
    v8_walk_free(&walk);
}

bool node_walk_objects(const struct runtime_instance *instance, struct graph *graph)
{
    const struct memory live = memory_live(graph->memory);
    SCOPED struct node_isolates isolates = node_list_isolates(v8_of(instance, graph->memory));

    array_for_each (isolate, &isolates.all) {
        struct v8 v8 = v8_of(instance, graph->memory);
        u64 counts = isolate->address + v8.config->isolate_compactions;
        u64 before = memory_word(&live, counts);

        page_cache_forget(graph->memory->cache);
        walk_isolate(v8, isolate, graph);
        graph->has_moved |= memory_word(&live, counts) != before;
    }
    return graph->total.objects;
}
