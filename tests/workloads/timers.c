/* timers PERIOD_US JOB_US SECONDS SEED: on an absolute timer, runs four equal jobs in a row. The
 * seed chooses the timer's phase. */
#include "workload.h"

static long long job_ns;
static double last_reading;

/* Reading the clock takes a sixth of the shortest job. So a job is timed from the reading before
 * it, and each is charged for the one reading that it makes. */
#define JOB(name)                                                                                  \
    KEEP static double name(void)                                                                  \
    {                                                                                              \
        double start = last_reading;                                                               \
                                                                                                   \
        for (long long end = monotonic_ns() + job_ns; monotonic_ns() < end;)                       \
            ;                                                                                      \
        last_reading = cpu_seconds();                                                              \
        return last_reading - start;                                                               \
    }

JOB(first)
JOB(second)
JOB(third)
JOB(fourth)

int main(int count, char **arguments)
{
    double used[4] = {0};

    if (count != 5)
        return 2;

    long long period = (long long)(strtod(arguments[1], NULL) * 1000);

    job_ns = (long long)(strtod(arguments[2], NULL) * 1000);
    srand48(strtol(arguments[4], NULL, 10));
    wait_for_start();

    double before = cpu_seconds();
    long long due = monotonic_ns() + (long long)(drand48() * (double)period);

    for (long long end = due + (long long)(strtod(arguments[3], NULL) * SECOND); due < end;
         due += period) {
        clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME,
                        &(struct timespec){due / SECOND, due % SECOND}, NULL);
        last_reading = cpu_seconds();
        used[0] += first();
        used[1] += second();
        used[2] += third();
        used[3] += fourth();
    }
    printf("{\"first\": %f, \"second\": %f, \"third\": %f, \"fourth\": %f, \"main\": %f}\n",
           used[0], used[1], used[2], used[3], cpu_seconds() - before);
    return 0;
}
