#include "runtime/jvm/object_graph.h"

#include "base/clock.h"
#include "base/text.h"

#include <poll.h>

#define MAX_INTERFACES 1024
#define MAX_INSTANCE_SIZE (1 << 20)
#define MAX_WALKED_CLASSES (1 << 20)
#define VISITS_PER_COLLECTION_CHECK 256
#define ITEMS_PER_READ 512

/* A class's layout is its instances' size, or else negative, with the shape of an array. */
#define LAYOUT_IS_REFERENCE_ARRAY(layout) ((u32)(layout) >> 30 == 2)
#define LAYOUT_HEADER_SIZE(layout) ((u8)((layout) >> 16))
#define LAYOUT_ITEM_SHIFT(layout) ((layout)&3)

struct reference_field {
    u32 offset;
    u32 name;
    bool is_weak;
};

struct walked_class {
    s32 layout; /* 0 if it is no class */
    enum object_rule rule;
    u32 name;
    ARRAY(struct reference_field) references;
};

static bool is_of_library(const char *class)
{
    return text_starts_with(class, "java.") || text_starts_with(class, "jdk.") ||
           text_starts_with(class, "sun.");
}

static u32 name_field(struct java_walk *walk, u64 symbol, bool is_generic)
{
    SCOPED struct buffer name = {0};

    buffer_add_byte(&name, '.');
    return walk->graph->paths && java_read_symbol(walk->java, symbol, &name)
               ? graph_name(walk->graph, NAME_FIELD | (is_generic ? NAME_IS_GENERIC : 0),
                            buffer_text(&name))
               : NO_NAME;
}

/* Adds what one class that it extends declares. A Reference's other fields are the collector's, and
 * lead to strangers. */
static void add_references(struct java_walk *walk, u64 class, const char *name,
                           struct walked_class *walked)
{
    SCOPED struct java_fields fields = {0};
    u32 referent = strcmp(name, "java.lang.ref.Reference")
                       ? 0
                       : java_field_offset(walk->java, class, "referent");

    java_add_fields(walk->java, class, &fields);
    array_for_each (field, &fields.all)
        if (field->is_reference && !field->is_static && field->offset < (u32)walked->layout &&
            (!referent || field->offset == referent))
            array_push(
                &walked->references,
                {field->offset, name_field(walk, field->name, is_of_library(name)), referent});
}

static void take_ancestor(struct java_walk *walk, u64 class, bool has_fields,
                          struct walked_class *walked)
{
    SCOPED struct buffer name = {0};

    if (!java_read_class_name(walk->java, class, &name)) {
        walked->layout = 0;
        return;
    }
    if (walk->rule_for && walked->rule == OBJECT_FOLLOW)
        walked->rule = walk->rule_for(buffer_text(&name));
    if (has_fields)
        add_references(walk, class, buffer_text(&name), walked);
}

static void describe_class(struct java_walk *walk, u64 class, struct walked_class *walked)
{
    struct java java = walk->java;
    s32 layout = (s32)memory_u32(java.memory, class + java.jvm->class_layout);
    SCOPED struct buffer name = {0};

    if (!layout || layout > MAX_INSTANCE_SIZE || !java_read_type_name(java, class, &name))
        return;
    walked->layout = layout;
    walked->name = graph_name(
        walk->graph,
        NAME_TYPE | (layout < 0 || is_of_library(buffer_text(&name)) ? NAME_IS_GENERIC : 0),
        buffer_text(&name));
    if (layout < 0)
        return;

    u64 interfaces = memory_word(java.memory, class + java.jvm->class_interfaces);

    for (int depth = 0; class && walked->layout && depth < JVM_MAX_SUPERCLASSES; depth++) {
        take_ancestor(walk, class, true, walked);
        class = memory_word(java.memory, class + java.jvm->class_super);
    }
    for (u64 i = 0, count = walk->rule_for ? memory_u32(java.memory, interfaces) : 0;
         i < MIN(count, MAX_INTERFACES) && walked->layout; i++)
        take_ancestor(walk, memory_word(java.memory, interfaces + 8 * (i + 1)), false, walked);
}

/* Null if it is no object. */
static const struct walked_class *class_of(struct java_walk *walk, u64 object)
{
    u64 class = java_class_of(walk->java, object);
    struct walked_class *walked = table_get(&walk->classes, &class, sizeof(class));

    if (!walked && class && table_count(&walk->classes) < MAX_WALKED_CLASSES) {
        walked = table_put(&walk->classes, &class, sizeof(class), NULL);
        describe_class(walk, class, walked);
    }
    return walked && walked->layout ? walked : NULL;
}

static u64 size_of(const struct java_walk *walk, u64 object, const struct walked_class *walked)
{
    u64 alignment = walk->java.jvm->object_alignment;
    u64 size = walked->layout < 0
                   ? LAYOUT_HEADER_SIZE(walked->layout) +
                         ((u64)java_length(walk->java, object) << LAYOUT_ITEM_SHIFT(walked->layout))
                   : walked->layout & -8U;

    return object + size <= walk->java.jvm->heap_start + walk->java.jvm->heap_size
               ? (size + alignment - 1) & -alignment
               : 0;
}

u64 java_walk_size(struct java_walk *walk, u64 object)
{
    const struct walked_class *walked = class_of(walk, object);

    return walked ? size_of(walk, object, walked) : 0;
}

static bool is_in_heap(struct java_walk *walk, u64 object)
{
    const struct java_objects *objects = &walk->java.jvm->objects;
    bool is_inside = object % 8 == 0 && object - objects->heap_start < objects->heap_size;

    walk->graph->strays += object && !is_inside;
    return object && is_inside;
}

void java_walk_reach(struct java_walk *walk, u64 object, u64 slot, u32 path, u32 name)
{
    if (is_in_heap(walk, object))
        graph_reach(walk->graph, (struct reference){object, slot, path}, name);
}

void java_walk_await_collector(struct java_walk *walk)
{
    struct memory live = memory_live(walk->java.memory);

    while ((u8)memory_u32(&live, walk->java.jvm->is_collecting) && now_ns() < walk->graph->deadline)
        poll(NULL, 0, 1);
    walk->collections = memory_u32(&live, walk->java.jvm->collections);
    page_cache_forget(walk->java.memory->cache);
}

static void notice_collection(struct java_walk *walk)
{
    if (java_has_not_collected(walk->java, walk->collections))
        return;
    walk->graph->has_moved = true;
    if (now_ns() < walk->gives_up_until)
        walk->graph->is_cut_short = true;
    else
        java_walk_await_collector(walk);
}

static void reach_items(struct java_walk *walk, u64 first, u64 count, u32 path)
{
    const struct java_objects *objects = &walk->java.jvm->objects;
    u8 items[ITEMS_PER_READ * sizeof(u64)];

    for (u64 done = 0, part; done < count && graph_goes_on(walk->graph); done += part) {
        u64 slot = first + done * objects->reference_size;

        part = MIN(count - done, ITEMS_PER_READ);
        if (!memory_read(walk->java.memory, slot, items, part * objects->reference_size))
            return;
        for (u64 at = 0; at < part * objects->reference_size; at += objects->reference_size) {
            u64 word = 0;

            memcpy(&word, items + at, objects->reference_size);
            java_walk_reach(walk, java_decode_reference(objects, word), slot + at, path, NO_NAME);
        }
    }
}

static void reach_fields(struct java_walk *walk, u64 object, const struct walked_class *walked,
                         u32 path)
{
    array_for_each (field, &walked->references) {
        u64 slot = object + field->offset, value = java_reference_at(walk->java, slot);

        if (is_in_heap(walk, value))
            (field->is_weak ? graph_reach_weakly : graph_reach)(
                walk->graph, (struct reference){value, slot, path}, field->name);
    }
}

/* The collector has mended the references in the objects that stayed where they were. */
static u64 present_address(struct java_walk *walk, struct reference reference)
{
    u64 object = walk->graph->has_moved && reference.hint
                     ? java_reference_at(walk->java, reference.hint)
                     : reference.address;

    return object == reference.address ||
                   (is_in_heap(walk, object) && graph_mark(walk->graph, object))
               ? object
               : 0;
}

static void visit(struct graph *graph, struct reference reference)
{
    struct java_walk *walk = graph->reader;

    if (++walk->visits % VISITS_PER_COLLECTION_CHECK == 0)
        notice_collection(walk);

    u64 object = present_address(walk, reference);
    const struct walked_class *walked = object ? class_of(walk, object) : NULL;
    u64 size = walked ? size_of(walk, object, walked) : 0;

    graph->strays += object && !size;
    if (size && walked->rule == OBJECT_COLLECT)
        array_push(&walk->collected, object);
    if (!size || walked->rule != OBJECT_FOLLOW)
        return;

    u32 path = graph_step(graph, reference.path, walked->name);

    graph_count(graph, path, (struct object_sums){1, size});
    if (LAYOUT_IS_REFERENCE_ARRAY(walked->layout))
        reach_items(walk, object + LAYOUT_HEADER_SIZE(walked->layout),
                    java_length(walk->java, object), path);
    reach_fields(walk, object, walked, path);
}

void java_walk_begin(struct java_walk *walk)
{
    walk->graph->visit = visit;
    walk->graph->reader = walk;
    walk->classes.value_size = sizeof(struct walked_class);
    walk->collections = memory_u32(walk->java.memory, walk->java.jvm->collections);
}

void java_walk_end(struct java_walk *walk)
{
    table_for_each (struct walked_class, walked, &walk->classes)
        array_free(&walked->references);
    table_free(&walk->classes);
    array_free(&walk->collected);
    walk->graph->reader = NULL;
}
