#include "runtime/jvm/object_graph.h"

#include "base/clock.h"

#define MAX_INTERFACES 1024
#define MAX_INSTANCE_SIZE (1 << 20)
#define OBJECTS_PER_CLOCK_CHECK 1024
#define MARKED_BLOCK_SIZE (64 * 1024)
#define ITEMS_PER_READ 512

/* A class's layout is its instances' size, or else negative, with the shape of an array. */
#define LAYOUT_IS_REFERENCE_ARRAY(layout) ((u32)(layout) >> 30 == 2)
#define LAYOUT_HEADER_SIZE(layout) ((u8)((layout) >> 16))
#define LAYOUT_ITEM_SHIFT(layout) ((layout)&3)

struct walked_class {
    s32 layout; /* 0 if it is no class */
    enum object_rule rule;
    ARRAY(u32) references;
};

static bool has_name(struct java java, u64 class, const char *wanted)
{
    SCOPED struct buffer name = {0};

    return java_read_class_name(java, class, &name) && strcmp(buffer_text(&name), wanted) == 0;
}

static void apply_rule(const struct object_graph *graph, u64 class, struct walked_class *walked)
{
    SCOPED struct buffer name = {0};

    if (!java_read_class_name(graph->java, class, &name))
        walked->layout = 0;
    else if (walked->rule == OBJECT_FOLLOW)
        walked->rule = graph->rule_for(buffer_text(&name));
}

/* A Reference's other fields are the collector's, and lead to strangers. */
static void add_references(struct java java, u64 class, struct walked_class *walked)
{
    SCOPED struct java_fields fields = {0};

    if (has_name(java, class, "java.lang.ref.Reference"))
        array_push(&walked->references, java_field_offset(java, class, "referent"));
    else
        java_add_fields(java, class, &fields);
    array_for_each (field, &fields.all)
        if (field->is_reference && !field->is_static && field->offset < (u32)walked->layout)
            array_push(&walked->references, field->offset);
}

static void describe_class(const struct object_graph *graph, u64 class, struct walked_class *walked)
{
    struct java java = graph->java;
    s32 layout = (s32)memory_u32(java.memory, class + java.jvm->class_layout);

    walked->layout = layout > MAX_INSTANCE_SIZE ? 0 : layout;
    if (layout < 0 && !memory_word(java.memory, class + java.jvm->walker.class_name))
        walked->layout = 0;
    if (walked->layout <= 0)
        return;

    u64 interfaces = memory_word(java.memory, class + java.jvm->class_interfaces);

    for (int depth = 0; class && walked->layout && depth < JVM_MAX_SUPERCLASSES; depth++) {
        apply_rule(graph, class, walked);
        add_references(java, class, walked);
        class = memory_word(java.memory, class + java.jvm->class_super);
    }
    for (u64 i = 0, count = memory_u32(java.memory, interfaces);
         i < MIN(count, MAX_INTERFACES) && walked->layout; i++)
        apply_rule(graph, memory_word(java.memory, interfaces + 8 * (i + 1)), walked);
}

/* Returns false if it was marked before. */
static bool mark(struct object_graph *graph, u64 object)
{
    u64 block = object / MARKED_BLOCK_SIZE, word = object % MARKED_BLOCK_SIZE / 8;
    u8 *bits = table_put(&graph->marks, &block, sizeof(block), NULL);
    bool was_marked = bits[word / 8] >> word % 8 & 1;

    bits[word / 8] |= 1 << word % 8;
    return !was_marked;
}

static void reach(struct object_graph *graph, u64 object)
{
    const struct java_objects *objects = &graph->java.jvm->objects;

    if (object && (object % 8 || object - objects->heap_start >= objects->heap_size))
        graph->strays++;
    else if (graph->pending.count >= MAX_WALKED_OBJECTS)
        graph->is_cut_short = true;
    else if (object && mark(graph, object))
        array_push(&graph->pending, object);
}

/* The last first, so that they are visited in order. */
static void reach_items(struct object_graph *graph, u64 first, u64 count)
{
    const struct java_objects *objects = &graph->java.jvm->objects;
    u8 items[ITEMS_PER_READ * sizeof(u64)];

    for (u64 part; count && !graph->is_cut_short; count -= part) {
        part = MIN(count, ITEMS_PER_READ);
        if (!memory_read(graph->java.memory, first + (count - part) * objects->reference_size,
                         items, part * objects->reference_size))
            return;
        for (u64 i = part; i--;) {
            u64 word = 0;

            memcpy(&word, items + i * objects->reference_size, objects->reference_size);
            reach(graph, java_decode_reference(objects, word));
        }
        graph->is_cut_short |= part == ITEMS_PER_READ && now_ns() > graph->deadline;
    }
}

static void visit(struct object_graph *graph, u64 object)
{
    struct java java = graph->java;
    u64 class = java_class_of(java, object), alignment = java.jvm->object_alignment;
    bool is_new;
    struct walked_class *walked = table_put(&graph->classes, &class, sizeof(class), &is_new);

    if (is_new)
        describe_class(graph, class, walked);
    if (walked->layout && walked->rule == OBJECT_COLLECT)
        array_push(&graph->collected, object);

    u64 length =
        walked->layout < 0 ? memory_u32(java.memory, object + java.jvm->objects.array_length) : 0;
    u64 size = walked->layout < 0 ? LAYOUT_HEADER_SIZE(walked->layout) +
                                        (length << LAYOUT_ITEM_SHIFT(walked->layout))
                                  : walked->layout & -8U;

    if (!walked->layout || size > java.jvm->heap_size) {
        graph->strays++;
        return;
    }
    if (walked->rule != OBJECT_FOLLOW)
        return;
    graph->bytes += (size + alignment - 1) & -alignment;
    graph->objects++;
    if (LAYOUT_IS_REFERENCE_ARRAY(walked->layout))
        reach_items(graph, object + LAYOUT_HEADER_SIZE(walked->layout), length);
    array_for_each (offset, &walked->references)
        reach(graph, java_reference_at(java, object + *offset));
}

void object_graph_walk(struct object_graph *graph, u64 root)
{
    graph->classes.value_size = sizeof(struct walked_class);
    graph->marks.value_size = MARKED_BLOCK_SIZE / 8 / 8;
    reach(graph, root);
    for (u64 turn = 1; graph->pending.count && !graph->is_cut_short; turn++) {
        visit(graph, graph->pending.items[--graph->pending.count]);
        graph->is_cut_short |=
            graph->pending.count &&
            (graph->objects >= MAX_WALKED_OBJECTS ||
             (graph->enough_bytes && graph->bytes > graph->enough_bytes) ||
             (turn % OBJECTS_PER_CLOCK_CHECK == 0 && now_ns() > graph->deadline));
    }
}

void object_graph_free(struct object_graph *graph)
{
    for (u32 id = 0; id < table_count(&graph->classes); id++)
        array_free(&((struct walked_class *)table_value(&graph->classes, id))->references);
    table_free(&graph->classes);
    table_free(&graph->marks);
    array_free(&graph->pending);
    array_free(&graph->collected);
}
