/* Looks for a function in package.loaded, in the order in which a traceback does. From 5.3. */
#include "runtime/lua/lua.h"

#define GLOBALS_REGISTRY 64
#define TABLE_SIZE_EXPONENT 11
#define TABLE_NODES 24
#define NODE_KEY 16
#define MAX_SIZE_EXPONENT 16
#define MAX_MODULES 4096
#define MAX_KEY_LENGTH 256

struct field {
    u64 key;
    u64 value;
    u8 type;
};

struct fields {
    ARRAY(struct field) all;
};

/* Those whose keys are strings. */
static struct fields read_fields(const struct lua_layout *layout, const struct memory *memory,
                                 u64 table)
{
    size_t node_size = layout->state.minor == 3 ? 32 : 24,
           key_type = layout->state.minor == 3 ? 24 : 9;
    struct fields fields = {0};
    SCOPED struct buffer nodes = {0};
    u8 header[TABLE_NODES + 8];
    u64 address;

    if (!memory_read(memory, table, header, sizeof(header)) ||
        header[LUA_OBJECT_TYPE] != LUA_TYPE_TABLE ||
        header[TABLE_SIZE_EXPONENT] > MAX_SIZE_EXPONENT)
        return fields;
    memcpy(&address, header + TABLE_NODES, sizeof(address));
    memory_append(memory, address, node_size << header[TABLE_SIZE_EXPONENT], &nodes);
    for (size_t at = 0; at < nodes.size; at += node_size) {
        const char *node = nodes.data + at;
        struct field field = {.type = node[LUA_VALUE_TAG] & LUA_TYPE_MASK};

        memcpy(&field.value, node, sizeof(field.value));
        memcpy(&field.key, node + NODE_KEY, sizeof(field.key));
        if (field.type && (node[key_type] & LUA_TYPE_MASK) == LUA_TYPE_STRING)
            array_push(&fields.all, field);
    }
    return fields;
}

static u64 find_loaded(const struct lua_layout *layout, const struct memory *memory, u64 globals)
{
    SCOPED struct fields registry =
        read_fields(layout, memory, memory_word(memory, globals + GLOBALS_REGISTRY));
    SCOPED struct buffer key = {0};
    u64 loaded = 0;

    array_for_each (field, &registry.all) {
        key.size = 0;
        if (!loaded && field->type == LUA_TYPE_TABLE &&
            lua_read_text(layout, memory, field->key, MAX_KEY_LENGTH, &key) &&
            strcmp(buffer_text(&key), "_LOADED") == 0)
            loaded = field->value;
    }
    return loaded;
}

static u64 key_of(const struct lua_layout *layout, const struct memory *memory, u64 table,
                  u64 function)
{
    SCOPED struct fields fields = read_fields(layout, memory, table);
    u64 key = 0;

    array_for_each (field, &fields.all)
        key =
            !key && field->type == LUA_TYPE_FUNCTION && field->value == function ? field->key : key;
    return key;
}

void lua_find_in_modules(const struct lua_layout *layout, const struct memory *memory, u64 globals,
                         u64 function, struct buffer *name)
{
    SCOPED struct fields modules =
        read_fields(layout, memory, find_loaded(layout, memory, globals));

    for (size_t i = 0; i < MIN(modules.all.count, MAX_MODULES) && !name->size; i++) {
        const struct field *module = &modules.all.items[i];
        u64 key =
            module->type == LUA_TYPE_TABLE ? key_of(layout, memory, module->value, function) : 0;

        if ((!key && !(module->type == LUA_TYPE_FUNCTION && module->value == function)) ||
            !lua_read_text(layout, memory, module->key, MAX_KEY_LENGTH, name) || !key)
            continue;
        if (strcmp(buffer_text(name), "_G") == 0)
            name->size = 0;
        else
            buffer_add_byte(name, '.');
        if (!lua_read_text(layout, memory, key, MAX_KEY_LENGTH, name))
            name->size = 0;
    }
}
