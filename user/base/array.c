#include "base/array.h"

#include "types.h"

#define DIGIT_BITS 11
#define DIGITS (1 << DIGIT_BITS)

struct sorted_item {
    u64 word;
    size_t index;
};

static void sort_by_digit(const struct sorted_item *from, struct sorted_item *to, size_t count,
                          int shift)
{
    size_t next[DIGITS + 1] = {0};

    for (size_t i = 0; i < count; i++)
        next[(from[i].word >> shift) % DIGITS + 1]++;
    for (size_t digit = 1; digit < DIGITS; digit++)
        next[digit] += next[digit - 1];
    for (size_t i = 0; i < count; i++)
        to[next[(from[i].word >> shift) % DIGITS]++] = from[i];
}

/* Follows each cycle of the order, so that the items need no second copy. */
static void rearrange(u8 *items, struct sorted_item *order, size_t count, size_t item_size)
{
    SCOPED u8 *first = alloc_zeroed(item_size);

    for (size_t start = 0; start < count; start++) {
        if (order[start].index == start)
            continue;
        memcpy(first, items + start * item_size, item_size);
        for (size_t at = start, source; order[at].index != at; at = source) {
            source = order[at].index;
            order[at].index = at;
            memcpy(items + at * item_size, source == start ? first : items + source * item_size,
                   item_size);
        }
    }
}

void array_sort_by_word(void *items, size_t count, size_t item_size, size_t offset)
{
    if (!count)
        return;

    SCOPED struct sorted_item *room = alloc_zeroed(2 * count * sizeof(*room));
    struct sorted_item *order = room, *spare = room + count;
    u64 differences = 0;

    for (size_t i = 0; i < count; i++) {
        memcpy(&order[i].word, (u8 *)items + i * item_size + offset, sizeof(u64));
        order[i].index = i;
        differences |= order[i].word ^ order[0].word;
    }
    for (int shift = 0; shift < 64 && differences >> shift; shift += DIGIT_BITS) {
        struct sorted_item *sorted = spare;

        sort_by_digit(order, sorted, count, shift);
        spare = order;
        order = sorted;
    }
    rearrange(items, order, count, item_size);
}
