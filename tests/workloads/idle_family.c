/* Has COUNT idle children, and a last one that allocates a block every millisecond. */
#include "workload.h"

#include <signal.h>
#include <sys/prctl.h>
#include <unistd.h>

KEEP static void keep_allocating(void)
{
    for (;;) {
        void *volatile block = malloc(1 << 20);

        burn(0.001);
        free(block);
    }
}

int main(int count, char **arguments)
{
    long idle = count > 1 ? strtol(arguments[1], NULL, 10) : 0;

    for (long child = 0; child <= idle; child++) {
        if (fork())
            continue;
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        if (child == idle)
            keep_allocating();
        pause();
    }
    wait_for_start();
}
