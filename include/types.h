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
typedef int16_t s16;
typedef int32_t s32;
typedef int64_t s64;
#endif

#define SHARED_INLINE static inline __attribute__((always_inline, unused))

/* Folds one word into a running hash. That is scrambled first, so it may start as a plain number:
 * an address and a counter must not cancel out. */
SHARED_INLINE u64 hash_mix(u64 hash, u64 word)
{
    hash = (hash * 0xff51afd7ed558ccdULL + word) * 0x9e3779b97f4a7c15ULL;
    return hash ^ (hash >> 32);
}
