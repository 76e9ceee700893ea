/* The names in a walk: of types, of fields and of variables. */
#include "runtime/v8/walk.h"

#define MAP_SIZE 8
#define MAP_FIRST_FIELD 9
#define MAP_FLAGS 16
#define MAP_CONSTRUCTOR 32 /* or the map that it was derived from */
#define MAP_DESCRIPTORS 40
#define DESCRIPTOR_SIZE 24
#define MAX_DERIVATIONS 1024
#define MAX_SHAPES (1 << 18)
#define MAX_IDENTIFIER 201
#define MAX_CONSTANTS (1 << 16)
#define MAX_CONTEXT_NESTING 256
#define CONTEXT_PREVIOUS 1
#define TABLE_HEADER 3

/* NO_NAME unless the string is an identifier, or a private one. */
static u32 name_of(struct v8_walk *walk, enum name_kind kind, const char *prefix, u64 string)
{
    SCOPED struct buffer text = {0};
    SCOPED struct buffer word = {0};

    if (walk->only_seeks_code || !v8_read_string(walk->v8, string, MAX_IDENTIFIER, &text))
        return NO_NAME;
    for (const char *at = buffer_text(&text); *at; at++)
        buffer_add_byte(&word, *at == '$' || *at == '#' ? '_' : *at);
    if (!graph_is_identifier(&word))
        return NO_NAME;
    word.size = 0;
    buffer_printf(&word, "%s%s", prefix, buffer_text(&text));
    return graph_name(walk->graph, kind, buffer_text(&word));
}

static u32 type_name(struct v8_walk *walk, u64 object, u64 map, u32 type)
{
    static const char *const generic[] = {"Object", "Array", "Map", "Set", "WeakMap", "WeakSet"};
    const struct v8_constants *constants = walk->constants;
    struct v8 v8 = walk->v8;
    SCOPED struct buffer name = {0};
    enum name_kind kind = NAME_TYPE;

    if (type < V8_FIRST_NONSTRING_TYPE)
        return graph_name(walk->graph, NAME_TYPE | NAME_IS_GENERIC, "string");
    if (v8_is_context(walk, type))
        return graph_name(walk->graph, NAME_TYPE | NAME_IS_GENERIC, "[closure]");
    if (type == constants->number_type)
        return graph_name(walk->graph, NAME_TYPE | NAME_IS_GENERIC, "number");
    if (type < constants->first_receiver_type)
        return NO_NAME;
    for (int i = 0; i < MAX_DERIVATIONS && v8_type(v8, map) == constants->map_type; i++)
        map = v8_field(v8, map, MAP_CONSTRUCTOR);
    if (v8_is_function(walk, object))
        buffer_add_text(&name, "Function");
    else if (v8_is_function(walk, map))
        v8_read_name(v8, v8_field(v8, map, constants->function_shared), &name);
    if (!name.size)
        buffer_add_text(&name, "Object");
    for (size_t i = 0; i < COUNT_OF(generic); i++)
        kind |= strcmp(buffer_text(&name), generic[i]) ? 0 : NAME_IS_GENERIC;
    return graph_name(walk->graph, kind, buffer_text(&name));
}

/* The key of a private field is a symbol, which has its name. */
u32 v8_constant_name(struct v8_walk *walk, enum name_kind kind, const char *prefix, u64 key)
{
    if (v8_type(walk->v8, key) == V8_FIRST_NONSTRING_TYPE)
        key = v8_field(walk->v8, key, walk->constants->symbol_name);
    return table_find(&walk->code_texts, &key, sizeof(key)) == TABLE_NONE
               ? NO_NAME
               : name_of(walk, kind, prefix, key);
}

/* Fields take their places in the order of their descriptors. */
static void read_fields(struct v8_walk *walk, u64 map, struct v8_shape *shape)
{
    const struct v8_constants *constants = walk->constants;
    u32 count = (v8_field(walk->v8, map, MAP_FLAGS) & constants->descriptors_mask) >>
                constants->descriptors_shift;
    u64 descriptors = v8_field(walk->v8, map, MAP_DESCRIPTORS);

    for (u64 i = 0; i < count; i++) {
        u64 at = constants->descriptors_start + i * DESCRIPTOR_SIZE;

        if (!(v8_integer(v8_field(walk->v8, descriptors, at + 8)) & constants->is_no_field_mask))
            array_push(&shape->fields, v8_constant_name(walk, NAME_FIELD, ".",
                                                        v8_field(walk->v8, descriptors, at)));
    }
}

const struct v8_shape *v8_shape_of(struct v8_walk *walk, u64 object)
{
    u64 map = v8_field(walk->v8, object, 0);
    struct v8_shape *shape = table_get(&walk->shapes, &map, sizeof(map));

    if (shape || v8_type(walk->v8, map) != walk->constants->map_type)
        return shape;
    if (table_count(&walk->shapes) == MAX_SHAPES) {
        walk->graph->is_cut_short = true;
        return NULL;
    }

    u64 word = v8_field(walk->v8, map, MAP_SIZE);

    shape = table_put(&walk->shapes, &map, sizeof(map), NULL);
    shape->type = (u16)(word >> 8 * (V8_MAP_TYPE - MAP_SIZE));
    shape->size = 8 * (u8)word;
    shape->first_field = (u8)(word >> 8 * (MAP_FIRST_FIELD - MAP_SIZE));
    shape->name = type_name(walk, object, map, shape->type);
    if (shape->type >= walk->constants->first_receiver_type && !walk->only_seeks_code)
        read_fields(walk, map, shape);
    return shape;
}

/* The keys of an object literal are in an array of their own. */
static void note_texts(struct v8_walk *walk, u64 array, bool is_nested)
{
    u32 length = MIN(v8_length(walk->v8, array), MAX_CONSTANTS);

    for (u32 i = 0; i < length + 2 * is_nested && graph_goes_on(walk->graph); i++) {
        u64 item = v8_item(walk->v8, array, i);
        u32 type = v8_type(walk->v8, item);

        if (type < V8_FIRST_NONSTRING_TYPE)
            table_intern(&walk->code_texts, &item, sizeof(item), NULL);
        else if (!is_nested && (type == walk->constants->literal_type || v8_is_array(walk, type)))
            note_texts(walk, item, true);
    }
}

static void note_script(struct v8_walk *walk, u64 script)
{
    struct v8 v8 = walk->v8;
    u64 functions = v8_field(v8, script, V8_SCRIPT_FUNCTIONS);
    bool is_new;

    table_intern(&walk->scripts, &script, sizeof(script), &is_new);
    for (u32 i = 0; is_new && i < v8_length(v8, functions) && graph_goes_on(walk->graph); i++) {
        u64 shared = v8_item(v8, functions, i) & ~(u64)V8_WEAK_BIT;

        if (v8_type(v8, shared) == walk->constants->shared_type)
            note_texts(walk,
                       v8_field(v8, v8_bytecode_of(v8, shared), v8.layout->bytecode_constants),
                       false);
    }
}

void v8_note_code(struct v8_walk *walk, u64 function)
{
    struct v8 v8 = walk->v8;
    u64 shared = v8_field(v8, function, walk->constants->function_shared);
    u64 script = v8_script_of(v8, shared), top = 0;
    u64 context = v8_field(v8, function, walk->constants->function_context);

    if (!script)
        return;
    note_script(walk, script);
    /* The outermost of all is the realm's, which has no variables. */
    for (int i = 0; i < MAX_CONTEXT_NESTING &&
                    v8_is_context(walk, v8_type(v8, v8_item(v8, context, CONTEXT_PREVIOUS)));
         i++) {
        top = context;
        context = v8_item(v8, context, CONTEXT_PREVIOUS);
    }
    table_intern(&walk->realms, &context, sizeof(context), NULL);
    if (top)
        *(struct v8_top_scope *)table_put(&walk->top_scopes, &top, sizeof(top), NULL) =
            (struct v8_top_scope){top, shared};
}

struct variables {
    ARRAY(u64) names;
};

static void read_variables(struct v8_walk *walk, u64 scope, struct variables *variables)
{
    struct v8 v8 = walk->v8;
    u32 count = MIN(v8_scope_count(v8, scope), MAX_CONSTANTS);
    u64 first = 8 * (1 + (u64)v8.layout->scope_variables);

    /* A module's scope has one more count before them. */
    first += count && !v8_is_object(v8_field(v8, scope, first)) ? 8 : 0;
    for (u32 i = 0; i < count; i++)
        array_push(&variables->names,
                   count < V8_MAX_NAMED_VARIABLES ? v8_field(v8, scope, first + 8ULL * i) : 0);

    u64 table = count < V8_MAX_NAMED_VARIABLES ? 0 : v8_field(v8, scope, first);

    for (u32 i = TABLE_HEADER; i + 1 < MIN(v8_length(v8, table), 8 * MAX_CONSTANTS); i += 2) {
        u64 index = v8_item(v8, table, i + 1);

        if (!(u32)index && index >> 32 < count)
            variables->names.items[index >> 32] = v8_item(v8, table, i);
    }
}

/* Before the variables are the scope, the context around it, and sometimes an extension. A function
 * that calls itself by its name has that after them. */
static u32 first_variable(struct v8 v8, u64 context, u32 count)
{
    u32 others = v8_length(v8, context) - count;
    u64 own_slot = v8_scope_after_variables(v8, v8_item(v8, context, 0), 1);

    return others == 2 || (others == 3 && own_slot == (u64)(count + 2) << 32) ? 2 : 3;
}

void v8_reach_variables(struct v8_walk *walk, u64 context, u32 path, const char *module)
{
    struct v8 v8 = walk->v8;
    u64 scope = v8_item(v8, context, 0);
    SCOPED char *prefix = alloc_printf("%s.", module ?: "");
    SCOPED char *others = alloc_printf("%s[other variables]", prefix);
    enum name_kind kind = module ? NAME_VARIABLE : NAME_FIELD;
    bool is_new;
    struct v8_shape *known =
        table_put(&walk->scopes, (u64[]){scope, kind}, sizeof(u64[2]), &is_new);

    if (is_new && v8_type(v8, scope) == walk->constants->scope_type) {
        struct variables variables = {0};

        read_variables(walk, scope, &variables);
        array_for_each (name, &variables.names)
            array_push(&known->fields, name_of(walk, kind, prefix, *name));
        known->first_field = first_variable(v8, context, variables.names.count);
        array_free(&variables.names);
    }
    known->name = module ? graph_name(walk->graph, kind, others) : NO_NAME;
    for (u32 i = 1; i < v8_length(v8, context) && graph_goes_on(walk->graph); i++) {
        u32 index = i - known->first_field;
        u32 name = index < known->fields.count ? known->fields.items[index] : NO_NAME;

        v8_reach(walk, v8_item(v8, context, i), path, name == NO_NAME ? known->name : name);
    }
}
