#include "walk/walk_clock.h"

GLOBAL int walk_clock_read(struct walk_clock *clock)
{
    NOT_NULL(clock);

    u64 now = clock_now(), switches = current_switches(), elapsed = now - clock->read_at;
    /* A few steps never take this long. It was a pause of the virtual CPU, which cuts no walk. */
    u64 longest = walk_settings()->max_walk_ns / 4;

    if (switches == clock->switches)
        clock->spent_ns += elapsed < longest ? elapsed : longest;
    clock->read_at = now;
    clock->switches = switches;
    clock->is_late = clock->spent_ns >= walk_settings()->max_walk_ns;
    return 0;
}
