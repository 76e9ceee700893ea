/* The maps that several BPF files share. The definitions are weak, so the linker keeps one. */
#pragma once

#include "track/base.h"

#define DEFINE_HASH(name, key_type, value_type, entries)                                           \
    struct {                                                                                       \
        __uint(type, BPF_MAP_TYPE_HASH);                                                           \
        __uint(map_flags, BPF_F_NO_PREALLOC);                                                      \
        __uint(max_entries, entries);                                                              \
        __type(key, key_type);                                                                     \
        __type(value, value_type);                                                                 \
    } name SEC(".maps") __weak

#define DEFINE_ARRAY(name, array_type, value_type, entries)                                        \
    struct {                                                                                       \
        __uint(type, array_type);                                                                  \
        __uint(max_entries, entries);                                                              \
        __type(key, u32);                                                                          \
        __type(value, value_type);                                                                 \
    } name SEC(".maps") __weak

/* The value for a key, or null. The key is copied to the stack, as Linux 6.1 refuses a key that
 * lies in the memory of a global function's argument. */
#define LOOKUP(map, ...)                                                                           \
    ({                                                                                             \
        __typeof__(*(map).key) key_ = __VA_ARGS__;                                                 \
        (__typeof__((map).value))bpf_map_lookup_elem(&(map), &key_);                               \
    })

DEFINE_HASH(processes, u32, struct process_state, MAX_PROCESSES);
DEFINE_HASH(threads, struct thread_key, struct thread_state, MAX_THREADS);
DEFINE_HASH(runtime_configs, struct runtime_key, struct runtime_config, MAX_PROCESSES);
/* From an image to the inode of its perf map, which the tracer holds. */
DEFINE_HASH(perf_maps, u64, u64, MAX_PROCESSES);
DEFINE_ARRAY(counters, BPF_MAP_TYPE_PERCPU_ARRAY, struct counters, 1);

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, 4096); /* set before loading */
} ring SEC(".maps") __weak;

#define LARGEST_NEW_VALUE 4608

/* New map values that are too large for the BPF stack are copied from here. */
extern u64 zeros[LARGEST_NEW_VALUE / 8];

SHARED_INLINE void *find_or_add(void *map, const void *key)
{
    void *value = bpf_map_lookup_elem(map, key);

    if (value)
        return value;
    bpf_map_update_elem(map, key, zeros, BPF_NOEXIST);
    return bpf_map_lookup_elem(map, key);
}

/* Each per-CPU map of counters is named after its struct. */
#define count_in(name, field, amount)                                                              \
    do {                                                                                           \
        struct name *totals_ = LOOKUP(name, 0);                                                    \
        if (totals_)                                                                               \
            __sync_fetch_and_add(&totals_->field, amount);                                         \
    } while (0)

#define count(field, amount) count_in(counters, field, amount)

/* Waking the reader costs more than a sample, so it sleeps until its timer or a fill level. */
SHARED_INLINE bool send_record(void *record, u64 size, bool urgent)
{
    if (bpf_ringbuf_query(&ring, BPF_RB_AVAIL_DATA) >= settings.wake_threshold)
        urgent = true;
    return !bpf_ringbuf_output(&ring, record, size,
                               urgent ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP);
}

SHARED_INLINE bool ring_is_nearly_full(void)
{
    return bpf_ringbuf_query(&ring, BPF_RB_AVAIL_DATA) * 4 / 3 >
           bpf_ringbuf_query(&ring, BPF_RB_RING_SIZE);
}
