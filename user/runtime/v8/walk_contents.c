/* Tells each object's size, and reaches what it refers to. V8's own parts of an object, such as the
 * table of a Map, count as that object's bytes. */
#include "runtime/v8/walk.h"

#define MAP_PROTOTYPE 24
#define PROPERTY_COUNT_MASK 1023
#define WEAK_TABLE_TYPE 2 /* from that of a plain array */
#define LONGEST_SOUGHT_ARRAY 4096

static void reach_words(struct v8_walk *walk, u64 object, u64 first, u64 end, u32 path,
                        bool is_weak)
{
    for (u64 at = first; at < end && graph_goes_on(walk->graph); at += 8) {
        u64 word = v8_field(walk->v8, object, at);

        if (is_weak && v8_is_object(word) && word < POINTER_LIMIT)
            graph_reach_weakly(walk->graph, (struct reference){word - 1, 0, path}, NO_NAME);
        else
            v8_reach(walk, word, path, NO_NAME);
    }
}

static u32 field_at(const struct v8_shape *shape, u64 index)
{
    return index < shape->fields.count ? shape->fields.items[index] : NO_NAME;
}

/* The fields that have no room in the object are in an array. Returns the size of that. */
static u64 reach_outer_fields(struct v8_walk *walk, u64 object, const struct v8_shape *shape,
                              u32 path)
{
    u64 array = v8_field(walk->v8, object, V8_OBJECT_PROPERTIES);
    u32 count = v8_length(walk->v8, array) & PROPERTY_COUNT_MASK;

    if (v8_type(walk->v8, array) != walk->constants->properties_type ||
        !graph_mark(walk->graph, array - 1))
        return 0;
    for (u32 i = 0; i < count; i++)
        v8_reach(walk, v8_item(walk->v8, array, i), path,
                 field_at(shape, shape->size / 8 - shape->first_field + i));
    return V8_ARRAY_ITEMS + 8ULL * count;
}

static u64 visit_receiver(struct v8_walk *walk, u64 object, const struct v8_shape *shape, u32 path)
{
    const struct v8_constants *constants = walk->constants;
    struct v8 v8 = walk->v8;
    u64 size = shape->size + reach_outer_fields(walk, object, shape, path);
    u64 fields = shape->first_field ? MIN(8 * shape->first_field, shape->size) : shape->size;

    if (walk->only_seeks_code && v8_is_function(walk, object))
        v8_note_code(walk, object);
    if (walk->only_seeks_code && shape->type == constants->global_type)
        table_intern(&walk->globals, &object, sizeof(object), NULL);
    for (u64 at = fields; at < shape->size; at += 8)
        v8_reach(walk, v8_field(v8, object, at), path, field_at(shape, (at - fields) / 8));
    reach_words(walk, object, 8, fields, path, shape->type == constants->weak_ref_type);
    graph_reach_weakly(
        walk->graph,
        (struct reference){v8_field(v8, v8_field(v8, object, 0), MAP_PROTOTYPE) & -8ULL, 0,
                           walk->code_path},
        NO_NAME);
    return size + (shape->type == constants->buffer_type
                       ? MIN(v8_field(v8, object, constants->buffer_size), POINTER_LIMIT)
                       : 0);
}

static u64 visit_string(struct v8_walk *walk, u64 string, const struct v8_shape *shape, u32 path)
{
    u64 bytes = (u64)v8_string_length(walk->v8, string) * (shape->type & STRING_IS_NARROW ? 1 : 2);

    if (!shape->size)
        return (V8_ARRAY_ITEMS + bytes + 7) & -8ULL;
    if ((shape->type & STRING_FORM) == STRING_EXTERNAL)
        return shape->size + bytes;
    reach_words(walk, string, V8_ARRAY_ITEMS, shape->size, path, false);
    return shape->size;
}

static bool is_code(const struct v8_constants *constants, u32 type)
{
    return type == constants->map_type || type == constants->shared_type ||
           type == constants->code_type || type == constants->script_type ||
           type == constants->feedback_type || type == constants->oddball_type;
}

static u64 visit_contents(struct v8_walk *walk, u64 object, const struct v8_shape *shape, u32 path)
{
    const struct v8_constants *constants = walk->constants;
    const u32 type = shape->type;

    if (type < V8_FIRST_NONSTRING_TYPE)
        return visit_string(walk, object, shape, path);
    if (type >= constants->first_receiver_type)
        return visit_receiver(walk, object, shape, path);
    if (is_code(constants, type))
        return 0;

    u64 length = v8_length(walk->v8, object), size = V8_ARRAY_ITEMS + 8 * length;

    if (v8_is_context(walk, type)) {
        v8_reach_variables(walk, object, path, NULL);
        return size;
    }
    if (v8_is_array(walk, type)) {
        if (!walk->only_seeks_code || length <= LONGEST_SOUGHT_ARRAY)
            reach_words(walk, object, V8_ARRAY_ITEMS, size, path,
                        type == constants->array_type + WEAK_TABLE_TYPE);
        return size;
    }
    if (type == constants->doubles_type)
        return size;
    if (type == constants->bytes_type)
        return (V8_ARRAY_ITEMS + length + 7) & -8ULL;
    if (type != constants->number_type)
        reach_words(walk, object, 8, shape->size, path, false);
    return shape->size;
}

static void visit(struct graph *graph, struct reference reference)
{
    struct v8_walk *walk = graph->reader;
    u64 object = reference.address + 1, map = v8_field(walk->v8, object, 0);

    /* The collector has moved it since it was reached. */
    if (map && map % 8 == 0) {
        v8_reach(walk, map + 1, reference.path, NO_NAME);
        return;
    }

    const struct v8_shape *shape = v8_shape_of(walk, object);

    if (!shape) {
        graph->strays++;
        return;
    }

    u32 path = graph_step(graph, reference.path, shape->name);
    u64 size = visit_contents(walk, object, shape, path);

    graph_count(graph, path, (struct object_sums){shape->name != NO_NAME || !graph->paths, size});
}

void v8_walk_init(struct v8_walk *walk, struct v8 v8, struct graph *graph)
{
    *walk = (struct v8_walk){graph,
                             v8,
                             &v8.node->constants,
                             TABLE_OF(struct v8_shape),
                             TABLE_OF(struct v8_shape),
                             .top_scopes = TABLE_OF(struct v8_top_scope)};
    graph->visit = visit;
    graph->reader = walk;
}

void v8_walk_forget_names(struct v8_walk *walk)
{
    table_for_each (struct v8_shape, shape, &walk->shapes)
        array_free(&shape->fields);
    table_for_each (struct v8_shape, scope, &walk->scopes)
        array_free(&scope->fields);
    table_free(&walk->shapes);
    table_free(&walk->scopes);
}

void v8_walk_free(struct v8_walk *walk)
{
    v8_walk_forget_names(walk);
    table_free(&walk->code_texts);
    table_free(&walk->scripts);
    table_free(&walk->top_scopes);
    table_free(&walk->realms);
    table_free(&walk->globals);
}
