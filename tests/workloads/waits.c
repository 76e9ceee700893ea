/* Threads that spend their time in known states, until a line of input comes. */
#include "workload.h"

#include <pthread.h>
#include <unistd.h>

static void *never_wakes(void *unused)
{
    for (;;)
        pause();
    return unused;
}

KEEP static void nap(void)
{
    usleep(6000);
    NO_TAIL_CALL();
}

KEEP static void spin(void)
{
    struct timespec start, now;

    clock_gettime(CLOCK_MONOTONIC, &start);
    do {
        /* The clock is read seldom, as with some clock sources that is a system call. */
        for (unsigned long i = 0; i < 20000; i++)
            __asm__ volatile("" : "+r"(i));
        clock_gettime(CLOCK_MONOTONIC, &now);
    } while ((now.tv_sec - start.tv_sec) * 1000000000 + now.tv_nsec - start.tv_nsec < 2000000);
}

static void *alternates(void *unused)
{
    for (;;) {
        spin();
        nap();
    }
    return unused;
}

int main(void)
{
    pthread_t thread;

    pthread_create(&thread, NULL, never_wakes, NULL);
    pthread_create(&thread, NULL, alternates, NULL);
    wait_for_start();
}
