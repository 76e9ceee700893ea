/* A service for an image with nothing else in it. It works until it is ended, or for the seconds
 * given, under the name given. */
#include "workload.h"

#include <malloc.h>
#include <sys/prctl.h>

#define ANSWER_SIZE (1 << 20)

KEEP static void serve(void)
{
    static char *answer;

    free(answer);
    answer = malloc(ANSWER_SIZE);
    for (size_t i = 0; answer && i < ANSWER_SIZE; i += 4096)
        ((volatile char *)answer)[i] = 1;
    burn(0.002);
}

int main(int count, char **arguments)
{
    double seconds = count > 2 ? cpu_seconds() + strtod(arguments[2], NULL) : 1e9;
    /* One that stays is mostly idle, or it would take the guest's CPUs from the engines. */
    struct timespec rest = {.tv_nsec = count > 2 ? 4000000 : 30000000};

    mallopt(M_MMAP_THRESHOLD, ANSWER_SIZE / 2);
    if (count > 1)
        prctl(PR_SET_NAME, arguments[1]);
    while (cpu_seconds() < seconds) {
        serve();
        nanosleep(&rest, NULL);
    }
}
