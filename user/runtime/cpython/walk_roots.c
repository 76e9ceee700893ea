/* Where a walk of an interpreter starts. What modules hold comes first, then what only running
 * functions do, and last what only the collector's lists have. */
#include "runtime/cpython/walk.h"

#include "target/memory_file.h"

#define MAX_FRAMES 65536

/* The part of an interpreter's state that is scanned for the objects that the runtime holds. */
#define INTERPRETER_STATE_SIZE (256 * 1024)

struct module_roots {
    u32 context;
    bool wants_main; /* which mostly has other modules' variables under names of its own */
    struct buffer name;
};

static u64 module_dict(struct python_walk *walk, u64 module)
{
    const struct python_type *type = python_type_of(walk, module);
    u64 dict = type && type->kind == KIND_MODULE ? python_field(walk, module, 0) : 0;

    type = python_type_of(walk, dict);
    return type && type->kind == KIND_DICT ? dict : 0;
}

/* Marks a module early, so that no variable is taken to hold it, nor a function its globals. */
static void claim_module(struct python_walk *walk, u64 key, u64 module, void *context)
{
    u64 dict = module_dict(walk, module);

    (void)key, (void)context;
    if (dict) {
        graph_reach(walk->graph, (struct reference){module, HINT_NONE, walk->code_path}, NO_NAME);
        if (graph_mark(walk->graph, dict))
            array_push(&walk->module_dicts, dict);
    }
}

static void take_variable(struct python_walk *walk, u64 key, u64 value, void *context)
{
    struct module_roots *roots = context;
    size_t module_size = roots->name.size;
    struct reference reference = {value, HINT_NONE, walk->code_path};
    u32 name = NO_NAME;

    if (!graph_is_marked(walk->graph, value) && !python_is_only_code(walk, value)) {
        if (!python_read_identifier(walk, key, &roots->name))
            buffer_add_text(&roots->name, "[other variables]");
        reference.path = roots->context;
        name = graph_name(walk->graph, NAME_VARIABLE, buffer_text(&roots->name));
    }
    graph_reach(walk->graph, reference, name);
    roots->name.size = module_size;
}

/* A module moves to the end of sys.modules once it is imported. So the one that defines a variable
 * comes before those that import it, and gives the name. */
static void take_module(struct python_walk *walk, u64 key, u64 module, void *context)
{
    struct module_roots *roots = context;
    u64 dict = module_dict(walk, module);

    roots->name.size = 0;
    if (!dict || !cpython_read_text(&walk->heap, key, &roots->name) ||
        (strcmp(buffer_text(&roots->name), "__main__") == 0) != roots->wants_main)
        return;
    buffer_add_byte(&roots->name, '.');
    python_each_entry(walk, dict, take_variable, roots);
}

static void walk_modules(struct python_walk *walk, u64 modules, u32 context)
{
    struct module_roots roots = {.context = context};

    walk->module_dicts.count = 0;
    python_each_entry(walk, modules, claim_module, NULL);
    python_each_entry(walk, modules, take_module, &roots);
    roots.wants_main = true;
    python_each_entry(walk, modules, take_module, &roots);
    buffer_free(&roots.name);
    graph_run(walk->graph);
    array_for_each (dict, &walk->module_dicts)
        python_visit(walk->graph, (struct reference){*dict, HINT_NONE, walk->code_path});
    graph_run(walk->graph);
}

static void walk_threads(struct python_walk *walk, u64 interpreter, u32 context)
{
    const struct cpython_offsets *offsets = &walk->layout.walker;

    page_cache_forget(walk->heap.memory->cache);

    u64 thread = python_word(walk, interpreter + offsets->interpreter_threads);

    for (int i = 0; thread && i < MAX_THREAD_STATES; i++) {
        u64 frame = python_word(walk, thread + offsets->thread_frame);
        SCOPED ARRAY(u64) frames = {0};

        if (offsets->cframe_previous)
            frame = python_word(walk, frame + offsets->cframe_frame);
        for (; frame && frames.count < MAX_FRAMES && graph_goes_on(walk->graph);
             frame = python_word(walk, frame + offsets->frame_previous))
            array_push(&frames, frame);
        /* The outermost function that has an object is the one that keeps it. */
        while (frames.count && graph_goes_on(walk->graph))
            python_reach_locals(walk, frames.items[--frames.count], context, NAME_VARIABLE);
        thread = graph_goes_on(walk->graph) ? python_word(walk, thread + offsets->thread_next) : 0;
    }
    graph_run(walk->graph);
}

struct tracked_roots {
    struct graph *graph;
    u32 path;
};

static bool reach_tracked(void *context, u64 object, u64 steps)
{
    const struct tracked_roots *roots = context;
    struct graph *graph = roots->graph;

    if (!graph_goes_on(graph) || steps > 2 * graph->total.objects + MAX_FRAMES)
        return false;
    graph_reach(graph, (struct reference){object, HINT_NONE, roots->path}, NO_NAME);
    graph_finish(graph);
    return true;
}

static void walk_collector(struct python_walk *walk, u64 interpreter, u32 path)
{
    if (!cpython_each_tracked(&walk->config, walk->heap.memory, interpreter, reach_tracked,
                              &(struct tracked_roots){walk->graph, path}))
        walk->graph->has_gaps = true;
}

static void walk_types(struct python_walk *walk)
{
    graph_finish(walk->graph);
    while (walk->unrooted_types.count && !walk->graph->is_cut_short) {
        graph_reach(walk->graph,
                    (struct reference){walk->unrooted_types.items[--walk->unrooted_types.count],
                                       HINT_NONE, walk->code_path},
                    NO_NAME);
        graph_finish(walk->graph);
    }
}

/* An interpreter gets __main__ as it starts, and drops that module first as it ends. */
static bool has_main_module(struct python_walk *walk, u64 modules)
{
    return modules && module_dict(walk, cpython_dict_get_text(&walk->heap, modules, "__main__"));
}

static bool walk_interpreter(struct python_walk *walk, u64 interpreter, bool is_only_one)
{
    const struct cpython_offsets *offsets = &walk->layout.walker;
    struct graph *graph = walk->graph;
    u64 modules = python_word(walk, interpreter + walk->layout.interpreter_modules);
    u64 id = python_word(walk, interpreter + offsets->interpreter_id);
    SCOPED struct buffer name = {0};

    walk->type_of_types =
        python_word(walk, python_word(walk, modules + offsets->object_type) + offsets->object_type);
    if (!has_main_module(walk, modules))
        return false;
    cpython_read_label(CPYTHON_LABEL_INTERPRETER | id, &name);

    u32 context = graph_add_context(graph, interpreter, buffer_text(&name));
    u32 rest = graph_add_root(graph, context, ROOT_WITHOUT_VARIABLE);

    walk->code_path = graph_add_root(graph, context, ROOT_OF_CODE);
    walk_modules(walk, modules, context);
    walk_threads(walk, interpreter, context);
    walk_types(walk);
    /* A free-threaded build has no lists, and 3.8 has the same for all interpreters. */
    if (walk->layout.is_free_threaded && is_only_one)
        python_scan(walk, interpreter, INTERPRETER_STATE_SIZE, rest);
    else if (!walk->layout.is_free_threaded && (is_only_one || !offsets->gc_is_global))
        walk_collector(walk, interpreter, rest);
    walk_types(walk);
    page_cache_forget(graph->memory->cache);
    return has_main_module(walk, modules);
}

static u64 count_mapped_bytes(const struct memory_file *file)
{
    u64 bytes = 0;

    if (!file)
        return UINT32_MAX;
    array_for_each (area, &file->areas.all)
        bytes += area->end - area->start;
    return bytes;
}

void python_walk_init(struct python_walk *walk, const struct runtime_instance *instance,
                      struct graph *graph)
{
    *walk = (struct python_walk){graph,
                                 cpython_of(instance)->layout,
                                 *cpython_config_of(instance),
                                 {&walk->layout, graph->memory},
                                 .types = TABLE_OF(struct python_type),
                                 .names = TABLE_OF(u32),
                                 .mapped_bytes = count_mapped_bytes(graph->memory->file)};
    graph->visit = python_visit;
    graph->reader = walk;
}

void python_walk_free(struct python_walk *walk)
{
    table_free(&walk->types);
    table_free(&walk->names);
    array_free(&walk->unrooted_types);
    array_free(&walk->module_dicts);
    walk->graph->reader = NULL;
}

bool cpython_walk_objects(const struct runtime_instance *instance, struct graph *graph)
{
    struct python_walk walk;
    const struct cpython_offsets *offsets = &walk.layout.walker;
    SCOPED ARRAY(u64) interpreters = {0};

    python_walk_init(&walk, instance, graph);
    for (u64 next = python_word(&walk, walk.config.runtime + offsets->runtime_interpreters);
         next && interpreters.count < CPYTHON_MAX_INTERPRETERS;
         next = python_word(&walk, next + offsets->interpreter_next))
        array_push(&interpreters, next);

    /* The main one is the last, and gets what they share. */
    bool is_read =
        interpreters.count && walk_interpreter(&walk, interpreters.items[interpreters.count - 1],
                                               interpreters.count == 1);

    for (size_t i = 0; is_read && i + 1 < interpreters.count && !graph->is_cut_short; i++)
        walk_interpreter(&walk, interpreters.items[i], false);
    python_walk_free(&walk);
    return is_read;
}
