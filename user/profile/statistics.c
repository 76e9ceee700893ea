#include "profile/statistics.h"

u64 history_at(const struct history *history, size_t index)
{
    u64 reading = history->width ? 0 : history->last;

    if (history->width)
        memcpy(&reading, history->readings + index * history->width, history->width);
    return reading;
}

static void widen(struct history *history, u8 width)
{
    u8 *readings = alloc_zeroed((size_t)HISTORY_LENGTH * width);

    for (size_t i = 0; i < history->count; i++)
        memcpy(readings + i * width, &(u64){history_at(history, i)}, width);
    free(history->readings);
    history->readings = readings;
    history->width = width;
}

void history_add(struct history *history, u64 reading)
{
    u8 needed = (71 - __builtin_clzll(reading | history->last | 1)) / 8;

    if (needed > history->width && history->count && reading != history->last)
        widen(history, needed);

    size_t width = history->width;

    if (history->count < HISTORY_LENGTH)
        history->count++;
    else if (width)
        memmove(history->readings, history->readings + width, (HISTORY_LENGTH - 1) * width);
    if (width)
        memcpy(history->readings + (history->count - 1) * width, &reading, width);
    history->last = reading;
}
