/* Two threads that do nothing but wake each other. Prints the microseconds for each switch. */
#include "workload.h"

#include <pthread.h>
#include <unistd.h>

#define ROUNDS 200000

static int there[2], back[2];

static void *answer(void *unused)
{
    for (char byte; read(there[0], &byte, 1) == 1 && write(back[1], &byte, 1) == 1;)
        ;
    return unused;
}

int main(void)
{
    pthread_t thread;
    char byte = 0;

    if (pipe(there) || pipe(back) || pthread_create(&thread, NULL, answer, NULL))
        return 1;
    wait_for_start();

    clock_t start = clock();

    for (int i = 0; i < ROUNDS; i++)
        if (write(there[1], &byte, 1) != 1 || read(back[0], &byte, 1) != 1)
            return 1;
    printf("%f\n", (double)(clock() - start) * 1e6 / CLOCKS_PER_SEC / (2 * ROUNDS));
}
