/* A service for an image with nothing else in it. It works until it is ended, or for the seconds
 * given, under the name given. */
#include "workload.h"

#include <sys/mman.h>
#include <sys/param.h>
#include <sys/prctl.h>

#define ANSWER_SIZE (1 << 20)

/* An allocator of its own, as an emulator takes too long to attach the dozens of probes that
 * glibc's needs. Every block has the size of an answer. */
KEEP void *malloc(size_t size)
{
    if (size > ANSWER_SIZE)
        return NULL;

    void *block =
        mmap(NULL, ANSWER_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    return block == MAP_FAILED ? NULL : block;
}

KEEP void free(void *block)
{
    if (block)
        munmap(block, ANSWER_SIZE);
}

KEEP void *calloc(size_t count, size_t size)
{
    size_t total;

    return __builtin_mul_overflow(count, size, &total) ? NULL : realloc(NULL, total);
}

KEEP void *realloc(void *block, size_t size)
{
    return block && size <= ANSWER_SIZE ? block : malloc(size);
}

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

    if (count > 1)
        prctl(PR_SET_NAME, arguments[1]);
    while (cpu_seconds() < seconds) {
        double start = cpu_seconds();

        serve();

        /* An endless service mostly rests, or it would take the guest's CPU from the engines. */
        double rest = count > 2 ? 0.004 : MIN(6 * (cpu_seconds() - start), 0.15);

        nanosleep(&(struct timespec){.tv_nsec = (long)(rest * 1e9)}, NULL);
    }
}
