/* Waits 10,000 times in a second, 30 calls deep. Prints the CPU microseconds for each wait. */
#include "workload.h"

#include <sys/timerfd.h>
#include <unistd.h>

#define WAITS 10000

KEEP static void wait_below(int depth, int timer)
{
    unsigned long expiries;

    if (depth)
        wait_below(depth - 1, timer);
    else if (read(timer, &expiries, sizeof(expiries)) < 0)
        exit(1);
    NO_TAIL_CALL();
}

int main(void)
{
    const struct timespec period = {0, 1000000000 / WAITS};
    int timer = timerfd_create(CLOCK_MONOTONIC, 0);

    wait_for_start();
    timerfd_settime(timer, 0, &(struct itimerspec){period, period}, NULL);

    double start = cpu_seconds();

    for (int i = 0; i < WAITS; i++)
        wait_below(30, timer);
    printf("%f\n", (cpu_seconds() - start) * 1e6 / WAITS);
    return 0;
}
