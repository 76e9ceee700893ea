/* Allocates in the way that its first argument names, and prints each function's own counts. */
#include "heap_steps.h"

#include <string.h>
#include <sys/wait.h>
#include <unistd.h>
#ifdef __GLIBC__
#include <sys/sdt.h>
#else
#define STAP_PROBE2(...)
#endif

static char pool[1 << 20], *pool_end = pool;

KEEP void *pool_take(void *unused, size_t size)
{
    (void)unused;
    if (size > sizeof(pool) - (pool_end - pool))
        return NULL;
    pool_end += size;
    STAP_PROBE2(pool, take, pool_end - size, size);
    return pool_end - size;
}

KEEP void pool_give(void *unused, void *block)
{
    (void)unused;
    escape(block);
}

STEP(by_pool)
{
    for (int i = 1; i <= 300; i++) {
        void *block = took(own, pool_take(NULL, i), i);

        if (i % 3)
            pool_give(NULL, block), gave(own, i);
    }
    escape(pool_take(NULL, too_much));
}

/* NOLINTBEGIN(clang-analyzer-unix.Malloc): leaks on purpose */
STEP(small)
{
    free(took(own, malloc(64), 64)), gave(own, 64);
}

STEP(medium)
{
    took(own, malloc(192), 192);
}

STEP(large)
{
    free(took(own, malloc(5000), 5000)), gave(own, 5000);
}
/* NOLINTEND(clang-analyzer-unix.Malloc) */

/* A period of 256 bytes, which a sampler with fixed gaps would fall in step with. */
static void run_periodic(void)
{
    struct counts *smalls = new_counts("small"), *mediums = new_counts("medium"),
                  *larges = new_counts("large");

    for (int i = 0; i < 160000; i++) {
        small(smalls), medium(mediums);
        if (i % 64 == 0)
            large(larges);
    }
}

/* Probes that are detached on the way see the allocations, and not the frees. */
STEP(fill_then_empty)
{
    static void *blocks[1000000];

    for (size_t i = 0; i < sizeof(blocks) / sizeof(*blocks); i++)
        blocks[i] = took(own, malloc(100), 100);
    for (size_t i = 0; i < sizeof(blocks) / sizeof(*blocks); i++)
        free(blocks[i]), gave(own, 100);
}

static int child_waits_for_clean_code(const unsigned char *original, size_t size)
{
    if (fork())
        return wait(NULL) < 0;
    for (int i = 0; i < 3000 && memcmp(original, (const void *)malloc, size) != 0; i++) {
        free(malloc(1));
        usleep(10000);
    }
    if (memcmp(original, (const void *)malloc, size) == 0)
        puts("the child's malloc is as it was");
    return 0;
}

int main(int count, char **arguments)
{
    const char *mode = count > 1 ? arguments[1] : "";

    unsigned char code[16];

    memcpy(code, (const void *)malloc, sizeof(code));
    wait_for_start();
    if (!strcmp(mode, "fork"))
        return child_waits_for_clean_code(code, sizeof(code));
    if (!strcmp(mode, "pool"))
        RUN(by_pool), RUN(by_calloc);
    else if (!strcmp(mode, "periodic"))
        run_periodic();
    else if (!strcmp(mode, "fill"))
        RUN(fill_then_empty);
    else
        run_malloc_steps();
    print_counts();
}
