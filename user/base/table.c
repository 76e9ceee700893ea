#include "base/table.h"

#define ALIGNED(size) (((size) + 7) & ~(size_t)7)
#define MAX_CHUNK_SIZE (256 << 10)

/* Followed by the value, then the key. */
struct table_entry {
    u64 key_size;
};

/* A slot holds 32 bits of the hash above the id plus one, so most misses touch no entry. */
#define SLOT(hash, id) ((u64)(hash) << 32 | ((id) + 1))
#define SLOT_HASH(slot) ((u32)((slot) >> 32))
#define SLOT_ID(slot) ((u32)(slot)-1)

u64 hash_bytes(const void *data, size_t size)
{
    const char *bytes = data;
    u64 hash = size, word;

    for (; size >= sizeof(word); size -= sizeof(word), bytes += sizeof(word)) {
        memcpy(&word, bytes, sizeof(word));
        hash = hash_mix(hash, word);
    }
    for (word = 0; size; size--)
        word = word << 8 | (u8)bytes[size - 1];
    return hash_mix(hash, word);
}

void *table_value(const struct table *table, u32 id)
{
    return table->entries.items[id] + 1;
}

const void *table_key(const struct table *table, u32 id, size_t *size)
{
    if (size)
        *size = table->entries.items[id]->key_size;
    return (char *)table_value(table, id) + ALIGNED(table->value_size);
}

/* The slot that holds the key, or the empty one where it belongs. */
static u64 *find_slot(const struct table *table, const void *key, size_t size, u32 hash)
{
    for (size_t index = hash;; index++) {
        u64 *slot = &table->slots[index & (table->slot_count - 1)];
        size_t found_size;

        if (!*slot)
            return slot;
        if (SLOT_HASH(*slot) != hash)
            continue;

        const void *found = table_key(table, SLOT_ID(*slot), &found_size);

        if (found_size == size && (!size || memcmp(found, key, size) == 0))
            return slot;
    }
}

static void grow_slots(struct table *table)
{
    size_t count = MAX(table->slot_count * 2, 16);
    u64 *slots = alloc_zeroed(count * sizeof(*slots));

    for (size_t old = 0; old < table->slot_count; old++) {
        size_t index = SLOT_HASH(table->slots[old]);

        if (!table->slots[old])
            continue;
        while (slots[index & (count - 1)])
            index++;
        slots[index & (count - 1)] = table->slots[old];
    }
    free(table->slots);
    table->slots = slots;
    table->slot_count = count;
}

static struct table_entry *allocate_entry(struct table *table, size_t key_size)
{
    size_t size = sizeof(struct table_entry) + ALIGNED(table->value_size) + ALIGNED(key_size + 1);

    if (table->frees_singly) {
        table->free_size = size;
        table->free_space = alloc_zeroed(size);
    } else if (size > table->free_size || !table->free_space) {
        table->free_size = MAX(size, MIN((table->entries.count + 4) * size, MAX_CHUNK_SIZE));
        table->free_space = alloc_zeroed(table->free_size);
        array_push(&table->chunks, table->free_space);
    }

    struct table_entry *entry = (void *)table->free_space;

    table->free_space += size;
    table->free_size -= size;
    entry->key_size = key_size;
    return entry;
}

static u32 take_id(struct table *table)
{
    if (table->free_ids.count)
        return table->free_ids.items[--table->free_ids.count];
    array_push(&table->entries, NULL);
    return table->entries.count - 1;
}

u32 table_intern(struct table *table, const void *key, size_t size, bool *added)
{
    u32 hash = hash_bytes(key, size);

    if (table->entries.count * 2 >= table->slot_count)
        grow_slots(table);

    u64 *slot = find_slot(table, key, size, hash);

    if (added)
        *added = !*slot;
    if (!*slot) {
        u32 id = take_id(table);

        *slot = SLOT(hash, id);
        table->entries.items[id] = allocate_entry(table, size);
        if (size)
            memcpy((void *)table_key(table, SLOT_ID(*slot), NULL), key, size);
    }
    return SLOT_ID(*slot);
}

u32 table_find(const struct table *table, const void *key, size_t size)
{
    if (!table->slot_count)
        return TABLE_NONE;
    return SLOT_ID(*find_slot(table, key, size, hash_bytes(key, size)));
}

void *table_put(struct table *table, const void *key, size_t size, bool *added)
{
    return table_value(table, table_intern(table, key, size, added));
}

void *table_get(const struct table *table, const void *key, size_t size)
{
    u32 id = table_find(table, key, size);

    return id == TABLE_NONE ? NULL : table_value(table, id);
}

void table_remove(struct table *table, u32 id)
{
    size_t size, mask = table->slot_count - 1;
    const void *key = table_key(table, id, &size);
    size_t gap = find_slot(table, key, size, hash_bytes(key, size)) - table->slots;

    /* A search stops at an empty slot, so those that had to pass this one move up. */
    for (size_t next = (gap + 1) & mask; table->slots[next]; next = (next + 1) & mask) {
        if (((next - SLOT_HASH(table->slots[next])) & mask) >= ((next - gap) & mask)) {
            table->slots[gap] = table->slots[next];
            gap = next;
        }
    }
    table->slots[gap] = 0;
    free(table->entries.items[id]);
    table->entries.items[id] = NULL;
    array_push(&table->free_ids, id);
}

/* Takes over an entry of a table that frees singly. */
static void adopt(struct table *table, struct table_entry *entry, const void *key)
{
    u32 hash = hash_bytes(key, entry->key_size);

    if (table->entries.count * 2 >= table->slot_count)
        grow_slots(table);
    *find_slot(table, key, entry->key_size, hash) = SLOT(hash, table->entries.count);
    array_push(&table->entries, entry);
}

void table_sweep(struct table *table, table_keep_fn *keep, void *context)
{
    struct table kept = {.value_size = table->value_size, .frees_singly = table->frees_singly};

    array_reserve(&kept.entries, 1);
    for (EACH_ID(id, table)) {
        size_t size;
        const void *key = table_key(table, id, &size);

        if (!keep(context, key, table_value(table, id)))
            continue;
        if (table->frees_singly)
            adopt(&kept, table->entries.items[id], key);
        else
            memcpy(table_put(&kept, key, size, NULL), table_value(table, id), table->value_size);
        table->entries.items[id] = NULL;
    }
    table_free(table);
    *table = kept;
}

void table_free(struct table *table)
{
    for (size_t id = 0; table->frees_singly && id < table->entries.count; id++)
        free(table->entries.items[id]);
    array_free(&table->free_ids);
    array_for_each (chunk, &table->chunks)
        free(*chunk);
    array_free(&table->chunks);
    array_free(&table->entries);
    free(table->slots);
    *table = (struct table){.value_size = table->value_size, .frees_singly = table->frees_singly};
}
