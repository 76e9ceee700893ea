/* Waits so often that stacks are put off to the end of each wait, then begins one that never ends.
 * A probe on call() names the frames. */
#include "../workload.h"

#include <unistd.h>

KEEP void call(const char *name, int depth)
{
    if (depth) {
        call("inner", depth - 1);
    } else {
        for (int i = 0; i < 10000; i++)
            usleep(1);
        puts(name);
        fflush(stdout);
        pause();
    }
    NO_TAIL_CALL();
}

int main(void)
{
    wait_for_start();
    call("outer", 40);
}
