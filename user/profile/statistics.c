#include "profile/statistics.h"

void history_add(struct history *history, u64 reading)
{
    if (!history->readings && history->count && reading != history->last) {
        history->readings = alloc_zeroed(HISTORY_LENGTH * sizeof(u64));
        for (size_t i = 0; i < history->count; i++)
            history->readings[i] = history->last;
    }
    if (history->count < HISTORY_LENGTH)
        history->count++;
    else if (history->readings)
        memmove(history->readings, history->readings + 1, (HISTORY_LENGTH - 1) * sizeof(u64));
    if (history->readings)
        history->readings[history->count - 1] = reading;
    history->last = reading;
}
