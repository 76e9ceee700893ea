/* What one object takes, and what it refers to. */
#include "runtime/cpython/walk.h"

#define MAX_DIMENSIONS 64
#define MAX_STATE_SIZE (1 << 16)

/* A container that is this long may be moved while it is read, and is then read again. */
#define LONG_CONTAINER 256
#define MAX_ATTEMPTS 4

#define STATIC_TYPE_WORDS 49
#define SMALL_SET_SIZE 8
#define DEQUE_BLOCK_SIZE 64
#define NUMPY_OWNS_DATA 4

/* The words of objects, after their header. */
enum {
    LIST_ITEMS = 1,
    LIST_ROOM = 2,
    SET_MASK = 2,
    SET_TABLE = 3,
    DEQUE_FIRST_BLOCK = 1,
    DEQUE_FIRST_INDEX = 3,
    TYPE_DICT = 31,
    MODULE_DEFINITION = 1,
    MODULE_STATE = 2,
    DEFINITION_STATE_SIZE = 5,
    WEAK_CALLBACK = 1,
    BYTE_ARRAY_ROOM = 1,
    ARRAY_ROOM = 2,
    ARRAY_ITEM_KIND = 3,
    NUMPY_DATA = 0,
    NUMPY_RANK = 1,
    NUMPY_LENGTHS = 2,
    NUMPY_STRIDES = 3,
    NUMPY_BASE = 4,
    NUMPY_ITEM_KIND = 5,
    NUMPY_FLAGS = 6,
    CTYPES_OWNS_DATA = 1,
    CTYPES_SIZE = 3,
};

static u64 visit_deque(struct python_walk *walk, u64 deque, u32 path)
{
    u64 left = python_field(walk, deque, LENGTH) % MAX_ITEMS, size = 0;
    u64 block = python_field(walk, deque, DEQUE_FIRST_BLOCK);
    u64 index = python_field(walk, deque, DEQUE_FIRST_INDEX) % DEQUE_BLOCK_SIZE;

    /* A block has a link before its items, and one after them. */
    for (; block && (left || !size) && graph_goes_on(walk->graph); index = 0) {
        u64 part = MIN(left, DEQUE_BLOCK_SIZE - index);

        python_reach_items(walk, block + (1 + index) * WORD, part, 1, path);
        left -= part;
        size += (DEQUE_BLOCK_SIZE + 2) * WORD;
        block = python_word(walk, block + (1 + DEQUE_BLOCK_SIZE) * WORD);
    }
    return size;
}

/* The size of an item is elsewhere from numpy 2, but an array that owns its data is dense. */
static u64 visit_numpy_array(struct python_walk *walk, u64 array, u32 path)
{
    u64 lengths = python_field(walk, array, NUMPY_LENGTHS),
        strides = python_field(walk, array, NUMPY_STRIDES), size = 0;

    python_reach(walk, python_field(walk, array, NUMPY_BASE), path, NO_NAME);
    python_reach(walk, python_field(walk, array, NUMPY_ITEM_KIND), walk->code_path, NO_NAME);
    if (!(python_field(walk, array, NUMPY_FLAGS) & NUMPY_OWNS_DATA))
        return 0;
    for (u64 i = 0; i < (u32)python_field(walk, array, NUMPY_RANK) % (MAX_DIMENSIONS + 1); i++) {
        u64 length = python_word(walk, lengths + i * WORD);

        if (!length)
            return 0;
        size = MAX(size, length * python_word(walk, strides + i * WORD));
    }
    if ((char)python_field(walk, python_field(walk, array, NUMPY_ITEM_KIND), 1) == 'O')
        python_reach_items(walk, python_field(walk, array, NUMPY_DATA), size / WORD, 1, path);
    return size;
}

static u64 visit_type(struct python_walk *walk, u64 address, const struct python_type *type,
                      u32 path)
{
    bool is_on_heap = python_word(walk, address + walk->layout.type_flags) & TYPE_IS_ON_HEAP;
    u64 size = is_on_heap ? type->shape.basic_size : STATIC_TYPE_WORDS * WORD;

    graph_reach(
        walk->graph,
        (struct reference){python_field(walk, address, TYPE_DICT), HINT_CLASS_ATTRIBUTES, path},
        NO_NAME);
    python_scan(walk, address + walk->layout.object_size,
                size - MIN(size, walk->layout.object_size), walk->code_path);
    return 0;
}

static u64 visit_module(struct python_walk *walk, u64 module, u32 path)
{
    u64 state = python_field(walk, module, MODULE_STATE);
    u64 size = state ? python_field(walk, python_field(walk, module, MODULE_DEFINITION),
                                    DEFINITION_STATE_SIZE)
                     : 0;

    if (size > MAX_STATE_SIZE)
        return 0;
    python_scan(walk, state, size, path);
    return size;
}

/* The description of its items has their letter, and then their size. */
static u64 array_size(const struct python_walk *walk, u64 array)
{
    u64 description = python_field(walk, array, ARRAY_ITEM_KIND);

    return python_field(walk, array, ARRAY_ROOM) *
           (u8)memory_u32(walk->heap.memory, description + sizeof(u32));
}

static u64 text_size(const struct python_walk *walk, u64 text, const struct python_type *type)
{
    const struct cpython_offsets *offsets = &walk->layout.walker;
    u32 state = memory_u32(walk->heap.memory, text + offsets->text_state);

    return (cpython_text_data(offsets, state) ?: type->shape.basic_size) +
           (python_field(walk, text, LENGTH) + 1) * cpython_text_width(offsets, state);
}

/* Reaches the items, and returns the bytes that are allocated apart from the object. */
static u64 visit_contents(struct python_walk *walk, struct reference reference,
                          const struct python_type *type, u32 path)
{
    u64 object = reference.address, count;

    switch (type->kind) {
    case KIND_DICT:
        return python_visit_dict(walk, reference, path);
    case KIND_LIST:
        python_reach_items(walk, python_field(walk, object, LIST_ITEMS),
                           python_field(walk, object, LENGTH), 1, path);
        return python_field(walk, object, LIST_ROOM) % MAX_ITEMS * WORD;
    case KIND_SET:
        count = python_field(walk, object, SET_MASK) % MAX_ITEMS + 1;
        python_reach_items(walk, python_field(walk, object, SET_TABLE), count, 2, path);
        return count > SMALL_SET_SIZE ? count * 2 * WORD : 0;
    case KIND_DEQUE:
        return visit_deque(walk, object, path);
    case KIND_TYPE:
        return visit_type(walk, object, type, path);
    case KIND_FRAME:
        return python_visit_frame(walk, object, path);
    case KIND_MODULE:
        return visit_module(walk, object, path);
    case KIND_WEAK_REFERENCE:
        python_reach(walk, python_field(walk, object, WEAK_CALLBACK), path, NO_NAME);
        return 0;
    case KIND_BYTE_ARRAY:
        return python_field(walk, object, BYTE_ARRAY_ROOM);
    case KIND_ARRAY:
        return array_size(walk, object);
    case KIND_NUMPY:
        return visit_numpy_array(walk, object, path);
    case KIND_CTYPES:
        count = python_field(walk, object, CTYPES_SIZE);
        return (u32)python_field(walk, object, CTYPES_OWNS_DATA) && count > ALLOCATION_UNIT ? count
                                                                                            : 0;
    default:
        return 0;
    }
}

/* Where a container that can be resized has the address of its items, or 0. */
static u64 items_slot(const struct python_walk *walk, u64 object, enum python_kind kind)
{
    u64 first = object + walk->layout.object_size;

    return kind == KIND_DICT   ? object + walk->layout.dict_keys
           : kind == KIND_LIST ? first + LIST_ITEMS * WORD
           : kind == KIND_SET  ? first + SET_TABLE * WORD
                               : 0;
}

static u64 visit_changing_contents(struct python_walk *walk, struct reference reference,
                                   const struct python_type *type, u32 path)
{
    struct memory live = memory_live(walk->heap.memory);
    u64 slot = items_slot(walk, reference.address, type->kind);

    if (!slot || python_field(walk, reference.address, LENGTH) < LONG_CONTAINER)
        return visit_contents(walk, reference, type, path);
    for (int attempt = 1;; attempt++) {
        u64 items = python_word(walk, slot);
        u64 size =
            memory_word(&live, slot) == items ? visit_contents(walk, reference, type, path) : 0;

        if (size && memory_word(&live, slot) == items)
            return size;
        page_cache_forget(walk->heap.memory->cache);
        if (python_type_of(walk, reference.address) != type ||
            !python_field(walk, reference.address, LENGTH))
            return 0;
        if (attempt == MAX_ATTEMPTS) {
            walk->graph->has_gaps = true;
            return size;
        }
    }
}

struct scanned_object {
    const struct python_type *type;
    u32 path;
};

static void take_field(struct python_walk *walk, const u64 *words, u64 index, void *context)
{
    const struct scanned_object *object = context;
    const struct python_type *type = object->type;
    s64 offset = (s64)(type->first_scanned + index * WORD);

    if (offset != type->weak_list)
        python_reach_if_mapped(walk, *words, object->path,
                               offset / WORD < MAX_NAMED_WORDS ? type->fields[offset / WORD]
                                                               : NO_NAME);
}

/* Reaches what the object's own memory refers to, and returns its size. */
static u64 visit_body(struct python_walk *walk, u64 object, const struct python_type *type,
                      u32 path)
{
    u64 size = type->shape.basic_size, fixed_size = type->items ?: size;
    s64 length = type->item_size ? (s64)python_field(walk, object, LENGTH) : 0;

    if (type->kind == KIND_GENERATOR)
        return python_visit_generator(walk, object, type, path);
    if (type->first_scanned < fixed_size)
        python_each_group(walk, object + type->first_scanned,
                          (fixed_size - type->first_scanned) / WORD, 1, take_field,
                          &(struct scanned_object){type, path});
    if (type->kind == KIND_TEXT)
        return text_size(walk, object, type);
    if (type->kind == KIND_INTEGER)
        length = walk->layout.minor >= 12 ? length >> 3
                 : length < 0             ? ~length + (length > INT64_MIN)
                                          : length;
    if (type->is_tuple)
        python_reach_items(walk, object + type->items, length, 1, path);
    else if (type->kind == KIND_SCANNED && type->item_size == WORD)
        python_scan(walk, object + type->items, length * WORD, path);
    return size + (u64)length * type->item_size;
}

void python_visit(struct graph *graph, struct reference reference)
{
    struct python_walk *walk = graph->reader;
    const struct python_type *type = python_type_of(walk, reference.address);

    if (!type)
        return;

    u32 path =
        graph_step(graph, type->kind == KIND_CODE ? walk->code_path : reference.path, type->name);
    u64 bytes = python_visit_attributes(walk, reference.address, type, path);

    bytes += python_allocated(visit_changing_contents(walk, reference, type, path));
    bytes += python_allocated(type->size_before + visit_body(walk, reference.address, type, path));
    if (bytes <= walk->mapped_bytes)
        graph_count(graph, path, (struct object_sums){1, bytes});
}
