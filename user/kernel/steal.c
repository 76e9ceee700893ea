#include "kernel/steal.h"

#include "base/buffer.h"
#include "base/clock.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum column {
    USER,
    NICE,
    SYSTEM,
    IDLE,
    IO_WAIT,
    IRQ,
    SOFT_IRQ,
    STEAL
};

struct steal steal_now(void)
{
    struct buffer text = {0};
    struct steal steal = {0};

    buffer_read_file(&text, "/proc/stat");

    char *next = strchr(buffer_text(&text), ' ');

    for (int column = USER; next && column <= STEAL; column++) {
        u64 ns = strtoull(next, &next, 10) * (1000 * NS_PER_MS / sysconf(_SC_CLK_TCK));

        steal.busy_ns += column == IDLE || column == IO_WAIT ? 0 : ns;
        steal.stolen_ns += column == STEAL ? ns : 0;
    }
    buffer_free(&text);
    return steal;
}
