/* Functions that use the malloc family, and count for themselves what they allocate and leave. */
#pragma once

#include "workload.h"

#include <malloc.h>
#include <pthread.h>

#define HANDED_OVER 2000

struct counts {
    const char *name;
    long values[4]; /* in the order of the profile's sample types */
};

static struct counts all_counts[32];
static int used_counts;
static volatile size_t too_much = 1UL << 60;
static void *handed_over[HANDED_OVER];

#define STEP(name) KEEP void name(struct counts *own)
#define RUN(step) step(new_counts(#step))

static inline struct counts *new_counts(const char *name)
{
    all_counts[used_counts].name = name;
    return &all_counts[used_counts++];
}

static inline void escape(const void *block)
{
    __asm__ volatile("" : : "r"(block) : "memory");
}

static inline void *took(struct counts *own, void *block, long size)
{
    if (!block)
        abort();
    escape(block);
    own->values[0]++, own->values[1] += size, own->values[2]++, own->values[3] += size;
    return block;
}

static inline void gave(struct counts *own, long size)
{
    own->values[2]--, own->values[3] -= size;
}

static inline void print_counts(void)
{
    for (int i = 0; i < used_counts; i++)
        printf("%s\"%s\": [%ld, %ld, %ld, %ld]", i ? ", " : "{", all_counts[i].name,
               all_counts[i].values[0], all_counts[i].values[1], all_counts[i].values[2],
               all_counts[i].values[3]);
    puts("}");
}

/* From a few bytes to sizes that get their own mapping. */
static inline long size_for(int i)
{
    return 1 + (i * 7919L) % (8L << i % 18);
}

/* NOLINTBEGIN(clang-analyzer-unix.Malloc,clang-analyzer-optin.portability.UnixAPI): leaks on
 * purpose */
STEP(by_malloc)
{
    for (int i = 0; i < 3000; i++) {
        void *block = took(own, malloc(size_for(i)), size_for(i));

        if (i % 7)
            free(block), gave(own, size_for(i));
    }
    took(own, malloc(0), 0);
    free(NULL);
}

STEP(by_calloc)
{
    for (int i = 0; i < 500; i++) {
        void *block = took(own, calloc(3, size_for(i)), 3 * size_for(i));

        if (i % 5)
            free(block), gave(own, 3 * size_for(i));
    }
}

STEP(by_realloc)
{
    for (int i = 0; i < 500; i++) {
        void *block = took(own, realloc(NULL, size_for(i)), size_for(i));

        block = took(own, realloc(block, size_for(i + 5)), size_for(i + 5));
        gave(own, size_for(i));
        if (i % 50 == 0 && realloc(block, too_much))
            abort();
        if (i % 3)
            free(block), gave(own, size_for(i + 5));
    }
}

STEP(by_alignment)
{
    for (int i = 0; i < 200; i++) {
        void *block = NULL;

        if (posix_memalign(&block, 16 << i % 8, size_for(i)) || !posix_memalign(&block, 3, 8))
            abort();
        free(took(own, block, size_for(i))), gave(own, size_for(i));
        free(took(own, memalign(8 << i % 8, 300), 300)), gave(own, 300);
        took(own, aligned_alloc(64, 640), 640);
    }
    free(took(own, valloc(100), 100)), gave(own, 100);
}

STEP(by_failing)
{
    (void)own;
    for (int i = 0; i < 10; i++)
        if (malloc(too_much) || calloc(too_much, too_much) || realloc(NULL, too_much))
            abort();
}

STEP(hand_over)
{
    for (int i = 0; i < HANDED_OVER; i++) {
        __atomic_store_n(&handed_over[i], took(own, malloc(48), 48), __ATOMIC_RELEASE);
        gave(own, 48);
    }
}
/* NOLINTEND(clang-analyzer-unix.Malloc,clang-analyzer-optin.portability.UnixAPI) */

static void *free_what_is_handed_over(void *unused)
{
    for (int i = 0; i < HANDED_OVER; i++) {
        while (!__atomic_load_n(&handed_over[i], __ATOMIC_ACQUIRE))
            ;
        free(handed_over[i]);
    }
    return unused;
}

static inline void run_malloc_steps(void)
{
    pthread_t other;

    RUN(by_malloc), RUN(by_calloc), RUN(by_realloc), RUN(by_alignment), RUN(by_failing);
    pthread_create(&other, NULL, free_what_is_handed_over, NULL);
    RUN(hand_over);
    pthread_join(other, NULL);
}
