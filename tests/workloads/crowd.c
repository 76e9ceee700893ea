/* Many threads on one CPU call a probed function and the allocator, while they preempt each other.
 * The name that the probe reads is often not in memory, so the probe sleeps too. */
#include "workload.h"

#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#define THREADS 24
#define PAGE 4096

static long rounds;

KEEP void visit(const char *name)
{
    __asm__ volatile("" : : "r"(name));
}

KEEP static void allocate(size_t size)
{
    void *volatile block = malloc(size);

    free(block);
    NO_TAIL_CALL();
}

static void *work(void *argument)
{
    long number = (long)argument;
    char path[32], name[16] = {0};

    snprintf(path, sizeof(path), "name-%ld", number);
    snprintf(name, sizeof(name), "guest %ld", number);

    int fd = open(path, O_RDWR | O_CREAT | O_TRUNC, 0600);

    if (write(fd, name, sizeof(name)) != sizeof(name) || fsync(fd))
        abort();

    char *page = mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE, fd, 0);

    /* Short naps end in the middle of the others' probes. Each third thread then preempts. */
    prctl(PR_SET_TIMERSLACK, 1);
    if (number % 3 == 0)
        sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){1 + (int)number});
    for (long round = 0; round < rounds; round++) {
        if (round % 8 == 0) {
            madvise(page, PAGE, MADV_DONTNEED);
            posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
        }
        visit(page);
        allocate(100 + number);
        munmap(mmap(NULL, PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), PAGE);
        if (number % 3 == 0)
            usleep(2000 + 100 * number);
    }
    return NULL;
}

int main(int count, char **arguments)
{
    pthread_t threads[THREADS];
    cpu_set_t one_cpu;

    rounds = count > 1 ? strtol(arguments[1], NULL, 10) : 1000;
    CPU_ZERO(&one_cpu);
    CPU_SET(sched_getcpu(), &one_cpu);
    sched_setaffinity(0, sizeof(one_cpu), &one_cpu);
    wait_for_start();
    for (long number = 0; number < THREADS; number++)
        pthread_create(&threads[number], NULL, work, (void *)number);
    for (int number = 0; number < THREADS; number++)
        pthread_join(threads[number], NULL);
    printf("{\"threads\": %d, \"rounds\": %ld}\n", THREADS, rounds);
    return 0;
}
