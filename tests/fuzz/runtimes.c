/* Every runtime's reader of target memory. The input is that memory, from address 0, so small
 * numbers are pointers into it. Its end says what is read, and has the runtime's config and notes.
 */
#include "fuzz.h"

#include "base/clock.h"
#include "runtime/cpython/walk.h"
#include "runtime/header.h"
#include "runtime/jvm/object_graph.h"
#include "runtime/lua/walk.h"
#include "runtime/pony/pony.h"
#include "runtime/ruby/ruby.h"
#include "runtime/v8/walk.h"

struct choices {
    u64 address;
    u8 version;
    struct runtime_instance instance;
};

struct memory fuzz_memory(const u8 *data, size_t size, struct buffer *pieces)
{
    buffer_add(pieces, &(struct memory_piece){0, size}, sizeof(struct memory_piece));
    buffer_add(pieces, data, size);
    buffer_add(pieces, &(u64){0}, -size % 8);
    return (struct memory){.pieces = pieces->data, .pieces_size = pieces->size};
}

static void take_reading(void *context, const struct reading *reading, const struct memory *memory)
{
    for (size_t i = 0; i < reading->count; i++)
        *(size_t *)context += strlen(reading->measures[i].name);
    (void)memory;
}

static void take_region(void *context, u64 start, u64 end, const char *category)
{
    *(size_t *)context += start + end + strlen(category);
}

static struct choices choose(const u8 *data, size_t size)
{
    struct choices choices = {0};
    size_t taken = MIN(size, sizeof(choices));

    memcpy(&choices, data + size - taken, taken);
    choices.instance.is_partial = false;
    return choices;
}

static void read_function(const struct runtime_ops *runtime, const struct choices *choices,
                          const struct memory *memory)
{
    struct script_function function = {0};
    struct buffer name = {0};

    if (runtime->read_function(&choices->instance, memory, choices->address, &function)) {
        struct reader lines = reader_over(buffer_text(&function.lines), function.lines.size);

        for (u32 position = 0; position < 8; position++) {
            runtime->line(function.lines.data, function.lines.size, function.first_line, position);
            if (runtime->name_call)
                runtime->name_call(&(struct script_call){lines, lines, 0, position}, &name);
        }
    }
    script_function_free(&function);
    buffer_free(&name);
}

static void read_all(enum runtime_id id, const void *interpreter, struct choices *choices,
                     const u8 *data, size_t size)
{
    const struct runtime_ops *runtime = runtimes[id];
    struct runtime_instance *instance = &choices->instance;
    struct buffer pieces = {0}, name = {0};
    size_t sum = 0;
    struct memory memory = fuzz_memory(data, size, &pieces);
    struct reading_sink sink = {take_reading, &sum,
                                &(struct known_context){choices->address, 1, .thread_pointer = 64},
                                .known_count = 1};

    instance->interpreter = interpreter;
    read_function(runtime, choices, &memory);
    if (runtime->read_thread_name)
        runtime->read_thread_name(instance, &memory, choices->address, false, &name);
    if (runtime->read_statistics)
        runtime->read_statistics(instance, &memory, &sink);
    if (runtime->read_report)
        runtime->read_report(instance, &memory, choices->address, &sink);
    if (runtime->name_regions)
        runtime->name_regions(instance, &memory, &(struct region_sink){take_region, &sum});
    buffer_free(&name);
    buffer_free(&pieces);
}

static void walk_objects(void (*walk)(const struct choices *choices, struct graph *graph),
                         const struct choices *choices, const u8 *data, size_t size)
{
    struct buffer pieces = {0};
    struct memory plain = fuzz_memory(data, size, &pieces), memory = memory_cached(&plain);
    struct graph graph = {&memory, now_ns() + 10 * NS_PER_MS, .paths = paths_new()};

    walk(choices, &graph);
    graph_free(&graph);
    paths_free(graph.paths);
    page_cache_free(memory.cache);
    buffer_free(&pieces);
}

/* From any object, as no fuzzer would guess its way through sys.modules. */
static void walk_python(const struct choices *choices, struct graph *graph)
{
    struct python_walk walk;

    python_walk_init(&walk, &choices->instance, graph);
    walk.type_of_types = sizeof(u64);
    walk.code_path = graph_add_context(graph, 0, "");
    python_reach(&walk, choices->address, walk.code_path, NO_NAME);
    graph_finish(graph);
    python_walk_free(&walk);
    cpython_walk_objects(&choices->instance, graph);
}

static void walk_lua(const struct choices *choices, struct graph *graph)
{
    struct lua_walk walk;

    lua_walk_init(&walk, lua_layout_of(&choices->instance), graph);
    lua_walk_state(&walk, choices->address);
    graph_reach(graph, (struct reference){choices->address / 2, 0, walk.code_path}, NO_NAME);
    graph_finish(graph);
    lua_walk_free(&walk);
}

static void take_task(void *sum, const struct task *task)
{
    array_for_each (frame, &task->frames)
        *(size_t *)sum += frame->position;
}

static void read_python_tasks(const struct choices *choices, const u8 *data, size_t size)
{
    struct buffer pieces = {0};
    struct memory plain = fuzz_memory(data, size, &pieces), memory = memory_cached(&plain);
    size_t sum = 0;

    cpython_read_tasks(&choices->instance, &memory,
                       &(struct task_sink){take_task, .context = &sum});
    page_cache_free(memory.cache);
    buffer_free(&pieces);
}

static void fuzz_cpython(const u8 *data, size_t size)
{
    struct choices choices = choose(data, size);
    struct cpython python = {0};

    if (!cpython_layout_for(&python.layout, 8 + choices.version % 8, choices.version >> 7))
        return;
    ((struct cpython_config *)choices.instance.config.words)->offsets = python.layout.walker;
    read_all(RUNTIME_cpython, &python, &choices, data, size);
    walk_objects(walk_python, &choices, data, size);
    read_python_tasks(&choices, data, size);
}

static void fuzz_lua(const u8 *data, size_t size)
{
    struct choices choices = choose(data, size);
    struct lua lua = {0};

    lua_layout_for(&lua.config.layout, (int[]){1, 3, 4, 5}[choices.version % 4], -1);
    read_all(RUNTIME_lua, &lua, &choices, data, size);
    walk_objects(walk_lua, &choices, data, size);
}

static void fuzz_ruby(const u8 *data, size_t size)
{
    struct choices choices = choose(data, size);

    ((struct ruby_config *)choices.instance.config.words)->layout.version =
        (u16[]){31, 32, 33, 34, 40}[choices.version % 5];
    read_all(RUNTIME_ruby, &(struct ruby){0}, &choices, data, size);
}

static void fuzz_header(const u8 *data, size_t size)
{
    struct choices choices = choose(data, size);

    ((struct header_config *)choices.instance.config.words)->count %= HEADER_MAX_ROOTS + 1;
    read_all(RUNTIME_header, &(struct interpreter){0}, &choices, data, size);
}

static void fuzz_pony(const u8 *data, size_t size)
{
    struct choices choices = choose(data, size);
    struct pony *pony = alloc_zeroed(sizeof(*pony) + sizeof(*pony->types));
    struct pony_config *config = (struct pony_config *)choices.instance.config.words;

    *pony = (struct pony){.schedulers = 8, .scheduler_count = 16, .type_count = 1};
    pony->types[0] = (struct pony_type){64, "Main", 4};
    pony->config.layout = config->layout = pony_layout_for(5100 + choices.version % 19 * 100 + 13);
    read_all(RUNTIME_pony, pony, &choices, data, size);
    free(pony);
}

static void walk_v8(const struct choices *choices, struct graph *graph)
{
    struct v8_walk walk;

    v8_walk_init(&walk, v8_of(&choices->instance, graph->memory), graph);
    walk.only_seeks_code = choices->version & 64;
    walk.code_path = graph_add_context(graph, 0, "");
    v8_reach(&walk, choices->address, walk.code_path, NO_NAME);
    graph_finish(graph);
    v8_walk_free(&walk);
    node_walk_objects(&choices->instance, graph);
}

/* Each constant is a small number of its own, so that a fuzzer can hit on it. */
static void fuzz_v8(const u8 *data, size_t size)
{
    struct choices choices = choose(data, size);
    struct node node = {.layout = v8_layout_at(choices.version % 6)};
    u32 constants[sizeof(node.constants) / sizeof(u32)];

    for (u32 i = 0; i < COUNT_OF(constants); i++)
        constants[i] = V8_FIRST_NONSTRING_TYPE + 8 * i;
    memcpy(&node.constants, constants, sizeof(constants));
    node.constants.baseline_kind = node.constants.descriptors_shift = 4;
    memset(node.bytecode_sizes, 1, sizeof(node.bytecode_sizes));
    ((struct node_process *)choices.instance.notes)->builtin_count %= 4096;
    ((struct node_process *)choices.instance.notes)->isolate_entries %= 4096;
    read_all(RUNTIME_v8, &node, &choices, data, size);
    walk_objects(walk_v8, &choices, data, size);
}

static enum object_rule rule_by_length(const char *class)
{
    return strlen(class) % 8 < 2 ? OBJECT_COLLECT - strlen(class) % 8 : OBJECT_FOLLOW;
}

/* No fuzzer would guess the names that lead to a context's objects. */
static void walk_java(const struct choices *choices, struct graph *graph)
{
    struct java_walk walk = {graph, java_of(&choices->instance, graph->memory), rule_by_length,
                             .gives_up_until = UINT64_MAX};

    java_walk_begin(&walk);
    java_walk_reach(&walk, choices->address, 0, graph_add_context(graph, 0, ""), NO_NAME);
    graph_finish(graph);
    java_walk_end(&walk);
}

static void walk_whole_jvm(const struct choices *choices, struct graph *graph)
{
    hotspot_walk_objects(&choices->instance, graph);
}

/* The target's own tables give all offsets, so any is possible. Sizes are the tracer's. */
static void fuzz_java(enum runtime_id id, const u8 *data, size_t size)
{
    struct choices choices = choose(data, size);
    struct jvm *jvm = (struct jvm *)choices.instance.notes;

    jvm->version = (u16[]){11, 17, 21, 25}[choices.version % 4];
    jvm->objects.reference_size = choices.version & 4 ? 4 : 8;
    jvm->objects.class_size = choices.version / 8 % 3 * 4;
    jvm->object_alignment = jvm->object_alignment ?: 8;
    read_all(id, &(struct interpreter){0}, &choices, data, size);
    if (id != RUNTIME_starlark)
        walk_objects(id == RUNTIME_truffle ? walk_java : walk_whole_jvm, &choices, data, size);
}

#define DEFINE_JAVA_FUZZER(name)                                                                   \
    static void fuzz_##name(const u8 *data, size_t size)                                           \
    {                                                                                              \
        fuzz_java(RUNTIME_##name, data, size);                                                     \
    }
DEFINE_JAVA_FUZZER(hotspot)
DEFINE_JAVA_FUZZER(starlark)
DEFINE_JAVA_FUZZER(truffle)

#define DEFINE_PLAIN_FUZZER(name)                                                                  \
    static void fuzz_##name(const u8 *data, size_t size)                                           \
    {                                                                                              \
        struct choices choices = choose(data, size);                                               \
        read_all(RUNTIME_##name, &(struct interpreter){0}, &choices, data, size);                  \
    }

DEFINE_PLAIN_FUZZER(go)
DEFINE_PLAIN_FUZZER(php)
DEFINE_PLAIN_FUZZER(probes)

const struct fuzzer runtime_fuzzers[] = {
    {"cpython", fuzz_cpython},
    {"go", fuzz_go},
    {"header", fuzz_header},
    {"hotspot", fuzz_hotspot},
    {"lua", fuzz_lua},
    {"php", fuzz_php},
    {"pony", fuzz_pony},
    {"probes", fuzz_probes},
    {"ruby", fuzz_ruby},
    {"starlark", fuzz_starlark},
    {"truffle", fuzz_truffle},
    {"v8", fuzz_v8},
    {0},
};
