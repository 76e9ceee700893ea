/* Three functions with known shares, one that sleeps, and a thread that is born late. */
#include "workload.h"

#include <pthread.h>
#include <unistd.h>

static double unit, large_used, small_used, late_used;

KEEP static void large(void)
{
    large_used += burn(5 * unit);
}

KEEP static void small(void)
{
    small_used += burn(2 * unit);
}

KEEP static void sleeper(void)
{
    usleep(100000);
    NO_TAIL_CALL();
}

KEEP static void *late(void *unused)
{
    pthread_setname_np(pthread_self(), "latecomer");
    late_used = burn(12 * unit);
    return unused;
}

int main(int count, char **arguments)
{
    pthread_t thread;

    unit = (count > 1 ? strtod(arguments[1], NULL) : 1) / 40;
    wait_for_start();
    pthread_create(&thread, NULL, late, NULL);
    for (int round = 0; round < 4; round++) {
        large();
        sleeper();
        small();
    }
    pthread_join(thread, NULL);
    printf("{\"large\": %f, \"small\": %f, \"late\": %f}\n", large_used, small_used, late_used);
    return 0;
}
