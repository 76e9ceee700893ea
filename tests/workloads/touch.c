/* Makes memory resident in several ways, and prints by how much each function grew it. */
#include "workload.h"

#include <fcntl.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define PAGE ((long)getpagesize())
#define MIB (1L << 20)

static long field_of_rollup(const char *name)
{
    char text[4096] = "";
    int fd = open("/proc/self/smaps_rollup", O_RDONLY);

    if (read(fd, text, sizeof(text) - 1) <= 0)
        abort();
    close(fd);
    return 1024 * strtol(strstr(text, name) + strlen(name), NULL, 10);
}

static char *fresh(long size, int flags, int advice)
{
    char *block = mmap(NULL, size, PROT_READ | PROT_WRITE, flags | MAP_ANONYMOUS, -1, 0);

    madvise(block, size, advice);
    return block;
}

static inline __attribute__((always_inline)) void write_pages(volatile char *block, long size)
{
    for (long at = 0; at < size; at += PAGE)
        block[at] = 1;
}

#define STEP(name, ...)                                                                            \
    static KEEP void name(void)                                                                    \
    {                                                                                              \
        __VA_ARGS__;                                                                               \
        NO_TAIL_CALL();                                                                            \
    }

static char *turns;

STEP(small_pages, write_pages(fresh(64 * MIB, MAP_PRIVATE, MADV_NOHUGEPAGE), 64 * MIB))
STEP(huge_pages, write_pages(fresh(64 * MIB, MAP_PRIVATE, MADV_HUGEPAGE), 64 * MIB))
STEP(shared_pages, write_pages(fresh(32 * MIB, MAP_SHARED, MADV_NORMAL), 32 * MIB))
STEP(populated, fresh(32 * MIB, MAP_PRIVATE | MAP_POPULATE, MADV_NORMAL))
STEP(by_the_kernel, (void)!read(open("/dev/zero", O_RDONLY),
                                fresh(32 * MIB, MAP_PRIVATE, MADV_NOHUGEPAGE), 32 * MIB))
STEP(first_turn, write_pages(turns, 96L * 1024), turns += 96L * 1024)
STEP(second_turn, write_pages(turns, 32L * 1024), turns += 32L * 1024)

static KEEP void unmapped(void)
{
    char *block = fresh(16 * MIB, MAP_PRIVATE, MADV_NOHUGEPAGE);

    write_pages(block, 16 * MIB);
    munmap(block + 8 * MIB, 8 * MIB);
}

static KEEP void given_back(void)
{
    char *block = fresh(16 * MIB, MAP_PRIVATE, MADV_NOHUGEPAGE);

    write_pages(block, 16 * MIB);
    madvise(block, 4 * MIB, MADV_DONTNEED);
    (void)!mmap(block + 4 * MIB, 4 * MIB, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1,
                0);
}

/* The kernel takes an address that is free as it is. */
static KEEP void at_a_hint(void)
{
    char *block = mmap((void *)0x200000000000, 16 * MIB, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);

    munmap(block + 8 * MIB, 8 * MIB);
    NO_TAIL_CALL();
}

static KEEP void in_break(void)
{
    write_pages(sbrk(16 * MIB), 16 * MIB);
    sbrk(-8 * MIB);
}

/* The second size is one that the kernel aligns for huge pages. */
static KEEP void moved(void)
{
    char *block = fresh(16 * MIB, MAP_PRIVATE, MADV_NOHUGEPAGE);

    write_pages(block, 16 * MIB);
    block = mremap(block, 16 * MIB, 1024 * MIB + PAGE, MREMAP_MAYMOVE);
    block = mremap(block, 1024 * MIB + PAGE, 4096 * MIB, MREMAP_MAYMOVE);
    (void)!mremap(block, 4096 * MIB, 8 * MIB, 0);
    NO_TAIL_CALL();
}

/* These pages are all the one page of zeros. */
static KEEP void only_read(void)
{
    const volatile char *block = fresh(64 * MIB, MAP_PRIVATE, MADV_NOHUGEPAGE);

    for (long at = 0; at < 64 * MIB; at += PAGE)
        (void)block[at];
}

static KEEP void *racing(void *unused)
{
    for (int i = 0; i < 16; i++) {
        char *block = fresh(4 * MIB, MAP_PRIVATE, MADV_NOHUGEPAGE);

        write_pages(block, 4 * MIB);
        munmap(block, 4 * MIB);
    }
    return unused;
}

#define MEASURE(step)                                                                              \
    do {                                                                                           \
        long before = field_of_rollup("\nRss:");                                                   \
        step();                                                                                    \
        printf("\"" #step "\": %ld, ", field_of_rollup("\nRss:") - before);                        \
    } while (0)

int main(void)
{
    pthread_t threads[4];

    wait_for_start();
    printf("{");
    MEASURE(huge_pages);
    MEASURE(small_pages);
    MEASURE(shared_pages);
    MEASURE(populated);
    MEASURE(by_the_kernel);
    MEASURE(only_read);
    MEASURE(unmapped);
    MEASURE(given_back);
    MEASURE(at_a_hint);
    MEASURE(in_break);
    MEASURE(moved);
    turns = fresh(256 * MIB, MAP_PRIVATE, MADV_NOHUGEPAGE);
    for (int i = 0; i < 2048; i++)
        first_turn(), second_turn();
    for (int i = 0; i < 4; i++)
        pthread_create(&threads[i], NULL, racing, NULL);
    for (int i = 0; i < 4; i++)
        pthread_join(threads[i], NULL);
    printf("\"in_huge_pages\": %ld}\n", field_of_rollup("\nAnonHugePages:"));
}
