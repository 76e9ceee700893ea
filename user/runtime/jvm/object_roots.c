/* Where a walk of a whole JVM starts: static fields and threads, then stacks, and last classes. */
#include "base/clock.h"
#include "base/reader.h"
#include "runtime/jvm/object_graph.h"

/* A walk that a collection disturbs this early is begun again, right after it. */
#define RESTART_WITHIN (500 * NS_PER_MS)
#define MAX_ATTEMPTS 3

/* Of a thread that is running Java code, whose stack pointer is not known. */
#define RUNNING_STACK_SIZE (32 * 1024)
#define MAX_STACK_SIZE (8 << 20)

/* An object that is neither locked nor moved has these lowest bits in its header. */
#define MARK_IS_PLAIN 1

struct static_field {
    u64 class;
    u32 offset;
    u32 name;
};

struct roots {
    struct java_walk walk;
    ARRAY(u64) classes;
    ARRAY(struct static_field) statics;
};

static bool add_class(void *context, u64 class)
{
    struct roots *roots = context;
    struct java java = roots->walk.java;
    SCOPED struct java_fields fields = {0};
    SCOPED struct buffer name = {0};

    array_push(&roots->classes, class);
    if ((s32)memory_u32(java.memory, class + java.jvm->class_layout) > 0)
        java_add_fields(java, class, &fields);
    array_for_each (field, &fields.all) {
        name.size = 0;
        if (!field->is_static || !field->is_reference || !java_read_class_name(java, class, &name))
            continue;
        buffer_add_byte(&name, '.');
        java_read_symbol(java, field->name, &name);
        array_push(&roots->statics,
                   {class, field->offset,
                    graph_name(roots->walk.graph, NAME_VARIABLE, buffer_text(&name))});
    }
    return graph_goes_on(roots->walk.graph);
}

/* Only the Parallel collector needs this: the others mark the old copy of a moved object. */
static bool is_in_free_space(struct java java, u64 address)
{
    for (size_t i = 0; i < COUNT_OF(java.jvm->spaces) && java.jvm->spaces[i]; i++)
        if (address >= memory_word(java.memory, java.jvm->spaces[i] + java.jvm->space_top) &&
            address < memory_word(java.memory, java.jvm->spaces[i] + java.jvm->space_end))
            return true;
    return false;
}

/* A stack is not described, so any word that leads to a likely header is taken for a reference. */
static void reach_from_stack(struct java_walk *walk, u64 thread, u32 path)
{
    const struct jvm *jvm = walk->java.jvm;
    const struct memory *memory = walk->java.memory;
    u64 top = memory_word(memory, thread + jvm->thread_stack_top);
    u64 size = top - memory_word(memory, thread + jvm->thread_last_frame);

    if (size > MIN(memory_word(memory, thread + jvm->thread_stack_size), MAX_STACK_SIZE))
        size = RUNNING_STACK_SIZE;
    for (u64 used = sizeof(u64); used <= size && graph_goes_on(walk->graph); used += sizeof(u64)) {
        u64 word = memory_word(memory, top - used);

        if (word % sizeof(u64) == 0 && word - jvm->heap_start < jvm->heap_size &&
            !is_in_free_space(walk->java, word) &&
            (memory_word(memory, word) & JAVA_MARK_MOVED) == MARK_IS_PLAIN &&
            java_walk_size(walk, word))
            java_walk_reach(walk, word, 0, path, NO_NAME);
    }
}

/* The strings and the like that a class's code has used. */
static u64 constants_of(struct java java, u64 class)
{
    const struct jvm *jvm = java.jvm;
    u64 pool = (s32)memory_u32(java.memory, class + jvm->class_layout) > 0
                   ? memory_word(java.memory, class + jvm->class_pool)
                   : 0;
    u64 cache = pool ? memory_word(java.memory, pool + jvm->pool_cache) : 0;
    u64 handle = cache ? memory_word(java.memory, cache + jvm->cache_constants) : 0;

    return handle ? memory_word(java.memory, handle) : 0;
}

static void walk_once(struct roots *roots)
{
    struct java_walk *walk = &roots->walk;
    struct graph *graph = walk->graph;
    struct java java = walk->java;
    u32 context = graph_add_context(graph, 0, "");
    u32 code = graph_add_root(graph, context, ROOT_OF_CODE);
    SCOPED struct buffer threads = {0};

    /* So that no variable is taken to hold a class, and through it its loader. */
    array_for_each (class, &roots->classes)
        graph_mark(graph, java_mirror_of(java, *class));
    java_list_threads(java, &threads);
    for (struct reader all = reader_over(threads.data, threads.size); reader_left(&all);)
        java_walk_reach(walk, java_thread_object(java, reader_unsigned(&all, sizeof(u64))), 0,
                        graph_add_root(graph, context, "[threads]"), NO_NAME);
    array_for_each (field, &roots->statics) {
        u64 mirror = java_mirror_of(java, field->class), slot = mirror + field->offset;

        java_walk_reach(walk, mirror ? java_reference_at(java, slot) : 0, slot, context,
                        field->name);
    }
    graph_run(graph);
    for (struct reader all = reader_over(threads.data, threads.size); reader_left(&all);)
        reach_from_stack(walk, reader_unsigned(&all, sizeof(u64)),
                         graph_add_root(graph, context, "[local variables]"));
    graph_run(graph);
    array_for_each (class, &roots->classes) {
        u64 mirror = java_mirror_of(java, *class);

        if (mirror && graph_goes_on(graph))
            graph->visit(graph, (struct reference){mirror, 0, code});
        java_walk_reach(walk, constants_of(java, *class), 0, code, NO_NAME);
    }
    graph_finish(graph);
    graph->has_moved |= !java_has_not_collected(java, walk->collections);
}

bool hotspot_walk_objects(const struct runtime_instance *instance, struct graph *graph)
{
    struct roots roots = {.walk = {graph, .java = java_of(instance, graph->memory)}};

    java_each_class(roots.walk.java, add_class, &roots);
    for (int attempt = 1; roots.classes.count; attempt++) {
        u64 patience = now_ns() + RESTART_WITHIN;

        graph_restart(graph);
        java_walk_begin(&roots.walk);
        java_walk_await_collector(&roots.walk);
        roots.walk.gives_up_until = attempt < MAX_ATTEMPTS ? patience : 0;
        walk_once(&roots);
        if (!graph->has_moved || attempt == MAX_ATTEMPTS ||
            (!graph->is_cut_short && now_ns() > patience) || now_ns() > graph->deadline)
            break;
    }
    java_walk_end(&roots.walk);
    array_free(&roots.classes);
    array_free(&roots.statics);
    return graph->total.objects;
}
