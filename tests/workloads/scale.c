/* A job of a chosen size: scale threads|stacks|mappings|steady SIZE. */
#include "workload.h"

#include <fcntl.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define PATH_DEPTH 30
#define PAGE 4096
/* The benchmark asks for this many ticks a second. */
#define RATE 10000.0

static long size;
static long cpu_count;
static pthread_barrier_t start;

static void descend(unsigned long path, int depth);

KEEP static void left(unsigned long path, int depth)
{
    descend(path, depth);
    NO_TAIL_CALL();
}

KEEP static void right(unsigned long path, int depth)
{
    descend(path, depth);
    NO_TAIL_CALL();
}

static inline __attribute__((always_inline)) void descend(unsigned long path, int depth)
{
    if (depth)
        (path & 1 ? left : right)(path >> 1, depth - 1);
    else
        for (unsigned long i = 0; i < 20000; i++)
            __asm__ volatile("" : "+r"(i));
}

/* Takes a new path each time, or always the same. */
static void *take_paths(void *is_varied)
{
    static unsigned long turn;

    pthread_barrier_wait(&start);
    while (cpu_seconds() < (double)size / RATE / (double)cpu_count)
        for (int i = 0; i < 100; i++)
            descend(is_varied ? __sync_fetch_and_add(&turn, 1) : 0, PATH_DEPTH);
    return NULL;
}

static void *work_briefly(void *unused)
{
    pthread_barrier_wait(&start);
    burn(0.002);
    return unused;
}

static void run_threads(long count, void *(*run)(void *), void *argument)
{
    pthread_t *threads = calloc(count, sizeof(*threads));

    pthread_barrier_init(&start, NULL, count + 1);
    for (long i = 0; i < count; i++)
        if (pthread_create(&threads[i], NULL, run, argument))
            abort();
    wait_for_start();
    pthread_barrier_wait(&start);
    for (long i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
    free(threads);
}

/* Each is executable and from a file, which is the most work for a profiler. */
static void map_pages(int fd, long count)
{
    for (long i = 0; i < count; i++)
        if (mmap(NULL, PAGE, PROT_READ | PROT_EXEC, MAP_PRIVATE, fd, 0) == MAP_FAILED)
            abort();
}

static void run_mappings(void)
{
    int fd = open("/proc/self/exe", O_RDONLY);

    map_pages(fd, size / 2);
    wait_for_start();
    for (long i = 0; i < size / 2; i += 10) {
        map_pages(fd, 10);
        burn(0.0005);
    }
}

int main(int count, char **arguments)
{
    if (count != 3)
        return 2;
    size = strtol(arguments[2], NULL, 10);
    cpu_count = sysconf(_SC_NPROCESSORS_ONLN);
    if (strcmp(arguments[1], "threads") == 0)
        run_threads(size, work_briefly, NULL);
    else if (strcmp(arguments[1], "mappings") == 0)
        run_mappings();
    else
        run_threads(cpu_count, take_paths, strcmp(arguments[1], "stacks") == 0 ? &size : NULL);
    return 0;
}
