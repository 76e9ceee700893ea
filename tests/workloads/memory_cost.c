/* Prints the CPU time of one operation of the kind that its first argument names, in ns. */
#include "workload.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#define SIZE (64 * 4096L)

static KEEP void allocate(long round)
{
    void *volatile block = malloc(16 + round % 1000);

    free(block);
}

static KEEP void call(long round)
{
    syscall(SYS_getppid, round);
}

static KEEP void map(long round)
{
    munmap(mmap(NULL, SIZE + round % 2, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0),
           SIZE + round % 2);
}

static KEEP void fault(long round)
{
    static char pages[SIZE] __attribute__((aligned(4096)));

    if (round % 64 == 0)
        madvise(pages, SIZE, MADV_DONTNEED);
    ((volatile char *)pages)[round % 64 * 4096] = 1;
}

int main(int count, char **arguments)
{
    static const struct {
        const char *name;
        void (*run)(long round);
    } kinds[] = {{"allocate", allocate}, {"call", call}, {"map", map}, {"fault", fault}};
    long rounds = count > 2 ? strtol(arguments[2], NULL, 10) : 0;
    size_t kind = 0;

    while (rounds && kind < 3 && strcmp(kinds[kind].name, arguments[1]) != 0)
        kind++;
    wait_for_start();

    double start = cpu_seconds();

    for (long round = 0; round < rounds; round++)
        kinds[kind].run(round);
    printf("%f\n", (cpu_seconds() - start) * 1e9 / (double)rounds);
    fflush(stdout);
    getchar();
}
