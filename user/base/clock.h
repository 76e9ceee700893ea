#pragma once

#include "types.h"

#include <time.h>

#define NS_PER_MS 1000000ULL
#define NS_PER_SECOND 1000000000ULL

static inline u64 clock_ns(clockid_t clock)
{
    struct timespec now = {0};

    clock_gettime(clock, &now);
    return now.tv_sec * NS_PER_SECOND + now.tv_nsec;
}

static inline struct timespec as_timespec(u64 ns)
{
    return (struct timespec){(time_t)(ns / NS_PER_SECOND), (long)(ns % NS_PER_SECOND)};
}

/* The clock of BPF's time stamps. */
static inline u64 now_ns(void)
{
    return clock_ns(CLOCK_MONOTONIC);
}

/* The nanoseconds left until `time`, or 0 if it has passed. */
static inline u64 time_until(u64 time)
{
    u64 now = now_ns();

    return time > now ? time - now : 0;
}
