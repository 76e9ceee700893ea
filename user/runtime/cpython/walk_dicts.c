/* The entries of dictionaries, and the attributes of objects. */
#include "runtime/cpython/walk.h"

struct entry_visitor {
    python_entry_fn *take;
    void *context;
    u64 values;
    size_t stride;
};

static void take_entry(struct python_walk *walk, const u64 *words, u64 index, void *context)
{
    const struct entry_visitor *visitor = context;
    const u64 *pair = words + visitor->stride - 2;
    u64 value = visitor->values ? python_word(walk, visitor->values + index * WORD) : pair[1];

    if (pair[0] && value)
        visitor->take(walk, pair[0], value, visitor->context);
}

/* Returns the bytes that the keys and the values take. */
static u64 each_of_keys(struct python_walk *walk, u64 address, struct entry_visitor visitor)
{
    struct dict_keys keys = cpython_read_keys(&walk->heap, address);

    visitor.stride = keys.stride;
    python_each_group(walk, keys.entries, keys.entry_count, keys.stride, take_entry, &visitor);
    if (visitor.values)
        return python_allocated((keys.entry_count + 2) * WORD);
    return keys.is_shared || keys.slot_count > MAX_ITEMS
               ? 0
               : python_allocated(keys.entries - address +
                                  keys.slot_count * 2 / 3 * keys.stride * WORD);
}

static u64 each_of_dict(struct python_walk *walk, u64 dict, python_entry_fn *take, void *context)
{
    return each_of_keys(
        walk, python_word(walk, dict + walk->layout.dict_keys),
        (struct entry_visitor){take, context, .values = cpython_dict_values(&walk->heap, dict)});
}

void python_each_entry(struct python_walk *walk, u64 dict, python_entry_fn *take, void *context)
{
    each_of_dict(walk, dict, take, context);
}

static void take_pair(struct python_walk *walk, u64 key, u64 value, void *path)
{
    python_reach(walk, key, *(u32 *)path, NO_NAME);
    python_reach(walk, value, *(u32 *)path, NO_NAME);
}

static void take_attribute(struct python_walk *walk, u64 key, u64 value, void *path)
{
    u32 name = python_field_name(walk, key);

    python_reach(walk, key, name == NO_NAME ? *(u32 *)path : walk->code_path, NO_NAME);
    python_reach(walk, value, *(u32 *)path, name);
}

static void take_class_attribute(struct python_walk *walk, u64 key, u64 value, void *path)
{
    if (python_is_only_code(walk, value))
        take_pair(walk, key, value, &walk->code_path);
    else
        take_attribute(walk, key, value, path);
}

u64 python_visit_attributes(struct python_walk *walk, u64 object, const struct python_type *type,
                            u32 path)
{
    struct attributes attributes = cpython_find_attributes(&walk->heap, object, &type->shape);

    if (attributes.values)
        return each_of_keys(
            walk, type->shape.keys,
            (struct entry_visitor){take_attribute, &path, .values = attributes.values});
    if (type->kind != KIND_TYPE && attributes.dict % WORD == 0)
        graph_reach(walk->graph, (struct reference){attributes.dict, HINT_ATTRIBUTES, path},
                    NO_NAME);
    return 0;
}

u64 python_visit_dict(struct python_walk *walk, struct reference reference, u32 path)
{
    u32 owner = reference.path;

    if (reference.hint == HINT_NONE)
        return each_of_dict(walk, reference.address, take_pair, &path);
    return each_of_dict(walk, reference.address,
                        reference.hint == HINT_ATTRIBUTES ? take_attribute : take_class_attribute,
                        &owner);
}
