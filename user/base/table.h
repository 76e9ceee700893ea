/* Interning: gives each distinct run of bytes a small id, counted from 0, and a value that starts
 * zeroed. Keys and values never move. A zeroed table, with `value_size` set if wanted, is empty. */
#pragma once

#include "base/array.h"
#include "types.h"

#define TABLE_NONE UINT32_MAX

struct table {
    size_t value_size;
    ARRAY(struct table_entry *) entries;
    ARRAY(void *) chunks;
    char *free_space;
    size_t free_size;
    u64 *slots;
    size_t slot_count;
    bool frees_singly; /* set it while the table is empty; see table_remove() */
    ARRAY(u32) free_ids;
};

#define TABLE_OF(value_type) ((struct table){.value_size = sizeof(value_type)})

/* `added` may be null. */
u32 table_intern(struct table *table, const void *key, size_t size, bool *added);
u32 table_find(const struct table *table, const void *key, size_t size);

/* The value for a key: one that is added if missing, and one that is null if missing. */
void *table_put(struct table *table, const void *key, size_t size, bool *added);
void *table_get(const struct table *table, const void *key, size_t size);

/* A zero byte follows each key. `size` may be null. */
const void *table_key(const struct table *table, u32 id, size_t *size);
void *table_value(const struct table *table, u32 id);

static inline u32 table_u32_key(const struct table *table, u32 id)
{
    return *(const u32 *)table_key(table, id, NULL);
}

static inline u32 table_count(const struct table *table)
{
    return table->entries.count;
}

/* Only for a table that `frees_singly`. The id is a hole until another key gets it, and
 * table_count() includes holes. */
void table_remove(struct table *table, u32 id);

/* The head of a `for` that skips the holes. */
#define EACH_ID(id, table)                                                                         \
    u32 id = table_next(table, 0);                                                                 \
    (id) < table_count(table);                                                                     \
    (id) = table_next(table, (id) + 1)

/* The first id from `id` on that is no hole, or the count. */
static inline u32 table_next(const struct table *table, u32 id)
{
    while (id < table->entries.count && !table->entries.items[id])
        id++;
    return id;
}

/* Returns the first value from `*id` on, or null, and moves past it. */
static inline void *table_step(const struct table *table, u32 *id)
{
    *id = table_next(table, *id);
    return *id < table_count(table) ? table_value(table, (*id)++) : NULL;
}

/* A `for` in which `value` points at each value in turn. */
#define table_for_each(type, value, table)                                                         \
    for (u32 value##_next = 0, value##_once = 1; value##_once; value##_once = 0)                   \
        for (__typeof__(type) *value; ((value) = table_step(table, &value##_next));)

/* How many entries it has, without the holes. */
static inline u32 table_size(const struct table *table)
{
    return table->entries.count - table->free_ids.count;
}

/* Removes the entries that `keep` refuses, and counts the rest from 0 again, in their order. Unless
 * the table `frees_singly`, those also move. `keep` must not use the table. */
typedef bool table_keep_fn(void *context, const void *key, void *value);

void table_sweep(struct table *table, table_keep_fn *keep, void *context);

/* Leaves it empty and usable. */
void table_free(struct table *table);

/* For a local table: frees it when it goes out of scope. */
#define SCOPED_TABLE __attribute__((cleanup(table_free)))

u64 hash_bytes(const void *data, size_t size);
