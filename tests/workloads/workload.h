/* A workload prints "ready", waits for a line, works, and prints what it knows as JSON. */
#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#ifdef __clang__
#define KEEP __attribute__((noinline))
#else
#define KEEP __attribute__((noipa))
#endif

/* After a call, keeps the compiler from turning it into a jump. */
#define NO_TAIL_CALL() __asm__ volatile("" ::: "memory")

#define SECOND 1000000000LL

static inline long long monotonic_ns(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * SECOND + now.tv_nsec;
}

static inline double monotonic_seconds(void)
{
    return (double)monotonic_ns() / 1e9;
}

static inline double cpu_seconds(void)
{
    struct timespec now;

    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

/* Uses about this much CPU in the calling function, and returns how much it was. */
static inline __attribute__((always_inline)) double burn(double seconds)
{
    double start = cpu_seconds(), used;

    do {
        for (unsigned long i = 0; i < 200000; i++)
            __asm__ volatile("" : "+r"(i));
    } while ((used = cpu_seconds() - start) < seconds);
    return used;
}

static inline void wait_for_start(void)
{
    puts("ready");
    fflush(stdout);
    for (int c; (c = getchar()) != '\n' && c != EOF;)
        ;
}
