/* Integer types that mean the same in BPF and in user space. */
#pragma once

#ifdef __bpf__
#include "vmlinux.h"
#else
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef uint8_t u8;
typedef uint16_t u16;
typedef uint32_t u32;
typedef uint64_t u64;
typedef int8_t s8;
typedef int16_t s16;
typedef int32_t s32;
typedef int64_t s64;
#endif

#define SHARED_INLINE static inline __attribute__((always_inline, unused))

/* The verifier checks a global function once, whoever calls it and however often. That is what
 * keeps loops of a thousand steps cheap to load.
 * Being weak keeps the compiler, too, from assuming what it returns.
 * Calls nest 8 deep at most, loop callbacks included, and share 512 bytes of stack. */
#ifdef __bpf__
#define GLOBAL __attribute__((noinline, weak))
#else
#define GLOBAL
#endif

/* The verifier trusts no pointer that a global function is given, although callers pass no null. */
#define NOT_NULL(pointers)                                                                         \
    if (!(pointers))                                                                               \
    return 0

/* Hides a value's origin from the compiler, so that a bounds check on it is the one that the
 * verifier sees at the access. */
#define opaque(variable) asm volatile("" : "+r"(variable))

/* Folds one word into a running hash. That is scrambled first, so it may start as a plain number:
 * an address and a counter must not cancel out. */
SHARED_INLINE u64 hash_mix(u64 hash, u64 word)
{
    hash = (hash * 0xff51afd7ed558ccdULL + word) * 0x9e3779b97f4a7c15ULL;
    return hash ^ (hash >> 32);
}
