/* A service for an image with nothing else in it. It works until it is ended, or for the seconds
 * given, under the name given. */
#include "workload.h"

#include <sys/prctl.h>

KEEP static void serve(void)
{
    burn(0.002);
}

int main(int count, char **arguments)
{
    double seconds = count > 2 ? cpu_seconds() + strtod(arguments[2], NULL) : 1e9;

    if (count > 1)
        prctl(PR_SET_NAME, arguments[1]);
    while (cpu_seconds() < seconds) {
        serve();
        nanosleep(&(struct timespec){.tv_nsec = 4000000}, NULL);
    }
}
