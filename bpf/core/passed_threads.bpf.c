/* A walker that searches a list for its thread notes the others that it passes. Else each of N
 * threads would take N steps, once. */
#include "core/script.h"

#define BUCKETS 4096
#define BUCKET_SIZE 4
#define ADDRESS_MASK ((1ULL << 48) - 1)

/* An entry is an address, under the top bits of its key. */
struct thread_bucket {
    u64 entries[BUCKET_SIZE];
};

DEFINE_ARRAY(passed_threads, BPF_MAP_TYPE_ARRAY, struct thread_bucket, BUCKETS);

static __always_inline u64 key_of(const struct capture *capture, u64 thread_pointer)
{
    return hash_mix(hash_mix(capture->sample.thread.image, capture->script.runtime),
                    thread_pointer);
}

static __always_inline struct thread_bucket *bucket_of(u64 key)
{
    u32 index = (key >> 32) % BUCKETS;

    return bpf_map_lookup_elem(&passed_threads, &index);
}

GLOBAL int script_pass_thread(struct capture *capture, u64 thread_pointer, u64 address)
{
    u64 key = capture ? key_of(capture, thread_pointer) : 0;
    u64 entry = (key & ~ADDRESS_MASK) | (address & ADDRESS_MASK);
    struct thread_bucket *bucket = bucket_of(key);

    /* The newest comes first, and the others move on until its older self drops out. */
    for (int i = 0; bucket && i < BUCKET_SIZE; i++) {
        u64 moved = bucket->entries[i];

        bucket->entries[i] = entry;
        if ((moved ^ key) <= ADDRESS_MASK)
            break;
        entry = moved;
    }
    return 0;
}

GLOBAL u64 script_passed_thread(struct capture *capture)
{
    u64 key = capture ? key_of(capture, capture->sample.thread_pointer) : 0;
    const struct thread_bucket *bucket = bucket_of(key);

    for (int i = 0; bucket && i < BUCKET_SIZE; i++)
        if ((bucket->entries[i] ^ key) <= ADDRESS_MASK)
            return bucket->entries[i] & ADDRESS_MASK;
    return 0;
}
