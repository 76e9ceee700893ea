/* Arrays that grow. A zeroed one is empty; growing moves the items. */
#pragma once

#include "base/alloc.h"

#include <stddef.h>
#include <stdlib.h>
#include <string.h>

#define ARRAY(type)                                                                                \
    struct {                                                                                       \
        __typeof__(type) *items;                                                                   \
        size_t count;                                                                              \
        size_t capacity;                                                                           \
    }

static inline void *array_grow(void *items, size_t *capacity, size_t needed, size_t item_size)
{
    if (items && needed <= *capacity)
        return items;
    *capacity = MAX(MAX(needed, 8), *capacity * 2);
    return alloc_resize(items, *capacity * item_size);
}

#define array_reserve(array, extra)                                                                \
    ((array)->items = array_grow((array)->items, &(array)->capacity, (array)->count + (extra),     \
                                 sizeof(__typeof__(*(array)->items))))

#define array_push(array, ...)                                                                     \
    do {                                                                                           \
        __typeof__(*(array)->items) pushed_ = __VA_ARGS__;                                         \
        array_reserve(array, 1);                                                                   \
        (array)->items[(array)->count++] = pushed_;                                                \
    } while (0)

#define array_for_each(item, array)                                                                \
    for (__typeof__(*(array)->items) *item = (array)->items;                                       \
         (item) && (item) < (array)->items + (array)->count; (item)++)

/* Removes the others, and keeps the order. `item` points at each in turn. */
#define array_keep_if(array, item, condition)                                                      \
    do {                                                                                           \
        size_t kept_ = 0;                                                                          \
        array_for_each (item, array)                                                               \
            if (condition)                                                                         \
                (array)->items[kept_++] = *(item);                                                 \
        (array)->count = kept_;                                                                    \
    } while (0)

#define array_sort(array, compare)                                                                 \
    do {                                                                                           \
        if ((array)->count)                                                                        \
            qsort((array)->items, (array)->count, sizeof(__typeof__(*(array)->items)), compare);   \
    } while (0)

void array_sort_by_word(void *items, size_t count, size_t item_size, size_t offset);

/* Stable, by a field of 64 bits. On a file's symbols it takes a quarter of qsort()'s time. */
#define array_sort_by(array, field)                                                                \
    array_sort_by_word((array)->items, (array)->count, sizeof(__typeof__(*(array)->items)),        \
                       offsetof(__typeof__(*(array)->items), field))

#define array_free(array) (free((array)->items), memset(array, 0, sizeof(*(array))))

/* For comparison functions. */
#define ORDER(a, b) (((a) > (b)) - ((a) < (b)))

/* In an array sorted by `field`: how many items have a `field` of at most `value`. */
#define array_rank(array, field, value)                                                            \
    ({                                                                                             \
        size_t low_ = 0, high_ = (array)->count;                                                   \
        while (low_ < high_) {                                                                     \
            size_t middle_ = low_ + (high_ - low_) / 2;                                            \
            if ((array)->items[middle_].field <= (value))                                          \
                low_ = middle_ + 1;                                                                \
            else                                                                                   \
                high_ = middle_;                                                                   \
        }                                                                                          \
        low_;                                                                                      \
    })
