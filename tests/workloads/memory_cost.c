/* Prints the CPU time of one operation of the kind that its first argument names, in ns. */
#include "workload.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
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

/* Each step waits for the last, so its speed depends little on what shares the core. */
static KEEP void compute(long round)
{
    unsigned long value = round;

    for (int i = 0; i < 200; i++) {
        value *= value;
        __asm__ volatile("" : "+r"(value));
    }
}

/* A block that is large enough to be mapped for itself. */
static KEEP void grow(long round)
{
    volatile char *block = malloc(256 * SIZE);

    for (long page = 0; page < 8; page++)
        block[page * 4096] = 1;
    free((void *)block);
    allocate(round);
}

static KEEP void run_program(long round)
{
    pid_t child = fork();

    if (!child)
        _exit(execl("/bin/true", "true", NULL) + (int)round);
    waitpid(child, NULL, 0);
}

static double seconds_with_children(void)
{
    struct rusage children;

    getrusage(RUSAGE_CHILDREN, &children);
    return cpu_seconds() + (double)(children.ru_utime.tv_sec + children.ru_stime.tv_sec) +
           (double)(children.ru_utime.tv_usec + children.ru_stime.tv_usec) / 1e6;
}

int main(int count, char **arguments)
{
    static const struct {
        const char *name;
        void (*run)(long round);
    } kinds[] = {{"allocate", allocate}, {"call", call}, {"map", map},          {"fault", fault},
                 {"compute", compute},   {"grow", grow}, {"spawn", run_program}};
    long rounds = count > 2 ? strtol(arguments[2], NULL, 10) : 0;
    size_t kind = 0, last = sizeof(kinds) / sizeof(*kinds) - 1;

    while (rounds && kind < last && strcmp(kinds[kind].name, arguments[1]) != 0)
        kind++;
    wait_for_start();

    double start = seconds_with_children();

    for (long round = 0; round < rounds; round++)
        kinds[kind].run(round);
    printf("%f\n", (seconds_with_children() - start) * 1e9 / (double)rounds);
    fflush(stdout);
    getchar();
}
