/* bursts PERIOD_US JOB_US SECONDS: sleeps, and works for a moment in each period.
 *
 * The kernel programs the hardware only for a CPU's earliest timer, so no tick can fall into that.
 * Two timers take turns here, and the one that is being set is never the earliest. */
#include "workload.h"

#include <err.h>
#include <sys/timerfd.h>
#include <unistd.h>

int main(int count, char **arguments)
{
    if (count != 4)
        return 2;

    long long period = strtoll(arguments[1], NULL, 10) * 1000;
    long long job = strtoll(arguments[2], NULL, 10) * 1000;
    long long bursts = strtoll(arguments[3], NULL, 10) * SECOND / period, expirations;
    int timers[] = {timerfd_create(CLOCK_MONOTONIC, 0), timerfd_create(CLOCK_MONOTONIC, 0)};

    wait_for_start();

    double before = cpu_seconds();
    long long due = monotonic_ns();

    for (long long i = 0; i < bursts; i++) {
        due += period;

        struct itimerspec next = {.it_value = {due / SECOND, due % SECOND}};

        if (timerfd_settime(timers[i % 2], TFD_TIMER_ABSTIME, &next, NULL) ||
            (i && read(timers[(i + 1) % 2], &expirations, sizeof(expirations)) < 0))
            err(1, "a timer");
        for (long long end = monotonic_ns() + job; monotonic_ns() < end;)
            ;
    }
    printf("{\"main\": %f}\n", cpu_seconds() - before);
    return 0;
}
