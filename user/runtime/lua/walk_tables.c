/* Reads a table's two parts. */
#include "runtime/lua/walk.h"

#define TABLE_FLAGS 10
#define TABLE_SIZE_EXPONENT 11
#define TABLE_LENGTH_IS_HINT 0x80 /* in 5.4; the array's size is then the next power of two */
#define MAX_SIZE_EXPONENT 30
#define VALUE_SIZE 16
#define NODE_KEY 16
#define IS_COLLECTED 0x40
#define MAX_NAME_SIZE 201
#define MAX_METATABLES 65536
#define MAX_ATTEMPTS 4

/* A table with more entries than this is a collection, and its keys are no fields. */
#define MAX_RECORD_SIZE 256

enum weakness {
    WEAK_KEYS = 1,
    WEAK_VALUES = 2,
};

struct lua_value lua_value_at(const struct lua_walk *walk, u64 address)
{
    u64 words[2] = {0};

    memory_read(walk->memory, address, words, LUA_VALUE_TAG + 1);
    return (struct lua_value){words[0], (u8)words[1]};
}

u64 lua_object_of(const struct lua_walk *walk, struct lua_value value)
{
    bool is_object = walk->layout.state.minor == 1
                         ? value.tag >= LUA_TYPE_STRING && value.tag <= LUA_TYPE_THREAD
                         : value.tag & IS_COLLECTED;

    return is_object && value.word % sizeof(u64) == 0 ? value.word : 0;
}

bool lua_read_identifier(const struct lua_walk *walk, u64 text, struct buffer *to)
{
    SCOPED struct buffer name = {0};
    bool is_name = text && lua_read_text(&walk->layout, walk->memory, text, MAX_NAME_SIZE, &name) &&
                   graph_is_identifier(&name);

    if (is_name)
        buffer_add(to, name.data, name.size);
    return is_name;
}

static u8 byte_at(const struct lua_walk *walk, u64 address)
{
    u8 byte = 0;

    memory_read(walk->memory, address, &byte, sizeof(byte));
    return byte;
}

static u64 array_size(const struct lua_walk *walk, u64 table)
{
    u64 size = memory_u32(walk->memory, table + walk->heap.table_length);

    if (walk->layout.state.minor == 4 && size > 1 &&
        (byte_at(walk, table + TABLE_FLAGS) & TABLE_LENGTH_IS_HINT))
        return 1ULL << (64 - __builtin_clzll(size - 1));
    return size;
}

static u64 node_count(const struct lua_walk *walk, u64 table)
{
    u8 exponent = byte_at(walk, table + TABLE_SIZE_EXPONENT);

    return exponent <= MAX_SIZE_EXPONENT ? 1ULL << exponent : 0;
}

/* From 5.5 the values lie before the array's address, and their tags after a length there. */
static struct lua_value array_item(const struct lua_walk *walk, u64 array, u64 index)
{
    if (walk->layout.state.minor < 5)
        return lua_value_at(walk, array + index * VALUE_SIZE);
    return (struct lua_value){memory_word(walk->memory, array - (index + 1) * sizeof(u64)),
                              byte_at(walk, array + sizeof(u32) + index)};
}

u64 lua_each_entry(struct lua_walk *walk, u64 table, lua_entry_fn *take, void *context)
{
    const struct lua_heap_layout *heap = &walk->heap;
    u64 array = memory_word(walk->memory, table + heap->table_array),
        length = array_size(walk, table);
    u64 nodes = memory_word(walk->memory, table + heap->table_nodes),
        count = node_count(walk, table);
    bool has_keys = count > 1;

    for (u64 i = 0; i < length && graph_goes_on(walk->graph); i++)
        take(walk, (struct lua_value){0}, array_item(walk, array, i), context);
    for (u64 node = nodes; node < nodes + count * heap->node_size && graph_goes_on(walk->graph);
         node += heap->node_size) {
        struct lua_value value = lua_value_at(walk, node);
        u8 key_tag = byte_at(walk, node + heap->node_key_tag);

        /* Tables without keys all share one empty node. */
        has_keys |= (value.tag & LUA_TYPE_MASK) != 0;
        if (value.tag & LUA_TYPE_MASK)
            take(walk, (struct lua_value){memory_word(walk->memory, node + NODE_KEY), key_tag},
                 value, context);
    }
    return (walk->layout.state.minor < 5 || !length ? length * VALUE_SIZE
                                                    : sizeof(u32) + length * (sizeof(u64) + 1)) +
           has_keys * count * heap->node_size;
}

struct search {
    const char *key;
    u64 found;
};

static void match_key(struct lua_walk *walk, struct lua_value key, struct lua_value value,
                      void *context)
{
    struct search *search = context;
    SCOPED struct buffer name = {0};

    if (lua_read_identifier(walk, lua_object_of(walk, key), &name) &&
        strcmp(buffer_text(&name), search->key) == 0)
        search->found = lua_object_of(walk, value);
}

u64 lua_table_get(struct lua_walk *walk, u64 table, const char *key)
{
    struct search search = {key, 0};

    if (table && byte_at(walk, table + LUA_OBJECT_TYPE) == LUA_TYPE_TABLE)
        lua_each_entry(walk, table, match_key, &search);
    return search.found;
}

static enum weakness weakness_of(struct lua_walk *walk, u64 metatable)
{
    if (!metatable)
        return 0;

    const u8 *known = table_get(&walk->weaknesses, &metatable, sizeof(metatable));
    SCOPED struct buffer mode = {0};

    if (known)
        return *known;
    if (node_count(walk, metatable) <= MAX_RECORD_SIZE &&
        array_size(walk, metatable) <= MAX_RECORD_SIZE)
        lua_read_identifier(walk, lua_table_get(walk, metatable, "__mode"), &mode);

    u8 weakness = (strchr(buffer_text(&mode), 'k') ? WEAK_KEYS : 0) |
                  (strchr(buffer_text(&mode), 'v') ? WEAK_VALUES : 0);

    if (table_count(&walk->weaknesses) < MAX_METATABLES)
        *(u8 *)table_put(&walk->weaknesses, &metatable, sizeof(metatable), NULL) = weakness;
    return weakness;
}

static u32 field_name(struct lua_walk *walk, u64 key)
{
    u32 *name = table_get(&walk->constants, &key, sizeof(key));
    SCOPED struct buffer text = {0};

    if (name && *name == NO_NAME) {
        buffer_add_byte(&text, '.');
        if (lua_read_identifier(walk, key, &text))
            *name = graph_name(walk->graph, NAME_FIELD, buffer_text(&text));
    }
    return name ? *name : NO_NAME;
}

struct visited_table {
    u32 path;
    enum weakness weakness;
    bool is_record;
};

static void take_entry(struct lua_walk *walk, struct lua_value key, struct lua_value value,
                       void *context)
{
    const struct visited_table *table = context;
    u64 key_object = lua_object_of(walk, key), object = lua_object_of(walk, value);
    u32 name = table->is_record && key_object ? field_name(walk, key_object) : NO_NAME;

    (table->weakness & WEAK_KEYS ? graph_reach_weakly : graph_reach)(
        walk->graph,
        (struct reference){key_object, 0, name == NO_NAME ? table->path : walk->code_path},
        NO_NAME);
    (table->weakness & WEAK_VALUES ? graph_reach_weakly : graph_reach)(
        walk->graph, (struct reference){object, 0, table->path}, name);
}

static u64 mix_of_parts(const struct lua_walk *walk, const struct memory *memory, u64 table)
{
    return hash_mix(memory_word(memory, table + walk->heap.table_array),
                    memory_word(memory, table + walk->heap.table_nodes));
}

u64 lua_visit_table(struct lua_walk *walk, u64 table, u32 path)
{
    struct memory live = memory_live(walk->memory);
    u64 metatable = memory_word(walk->memory, table + walk->heap.table_metatable);
    bool is_long = node_count(walk, table) + array_size(walk, table) > MAX_RECORD_SIZE;
    struct visited_table visited = {path, weakness_of(walk, metatable),
                                    node_count(walk, table) <= MAX_RECORD_SIZE};

    graph_reach(walk->graph, (struct reference){metatable, 0, path}, NO_NAME);
    if (is_long && walk->only_seeks_code)
        return 0;
    /* A long table may be resized while it is read. */
    for (int attempt = 1;; attempt++) {
        u64 parts = is_long ? mix_of_parts(walk, walk->memory, table) : 0;
        u64 size = walk->heap.table_size + lua_each_entry(walk, table, take_entry, &visited);

        if (!is_long || parts == mix_of_parts(walk, &live, table))
            return size;
        page_cache_forget(walk->memory->cache);
        walk->graph->has_gaps |= attempt == MAX_ATTEMPTS;
        if (attempt == MAX_ATTEMPTS || byte_at(walk, table + LUA_OBJECT_TYPE) != LUA_TYPE_TABLE)
            return size;
    }
}
