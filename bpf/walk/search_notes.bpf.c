/* What walkers have learned from searching their runtimes' lists of threads. Without it, each of N
 * threads would take N steps, and at every tick if the list does not hold it. */
#include "walk/script.h"

#define BUCKETS 8192
#define BUCKET_SIZE 4
#define VALUE_MASK ((1ULL << 48) - 1)

/* An entry is a value, under the top bits of its key. */
struct note_bucket {
    u64 entries[BUCKET_SIZE];
};

DEFINE_ARRAY(search_notes, BPF_MAP_TYPE_ARRAY, struct note_bucket, BUCKETS);

static __always_inline u64 key_of(const struct capture *capture, u64 topic)
{
    return hash_mix(hash_mix(capture->sample.thread.image, capture->script.runtime), topic);
}

static __always_inline struct note_bucket *bucket_of(u64 key)
{
    u32 index = (key >> 32) % BUCKETS;

    return bpf_map_lookup_elem(&search_notes, &index);
}

GLOBAL int search_note(struct capture *capture, u64 topic, u64 value)
{
    u64 key = capture ? key_of(capture, topic) : 0;
    u64 entry = (key & ~VALUE_MASK) | (value & VALUE_MASK);
    struct note_bucket *bucket = bucket_of(key);

    /* The newest comes first, and the others move on until its older self drops out. */
    for (int i = 0; bucket && i < BUCKET_SIZE; i++) {
        u64 moved = bucket->entries[i];

        bucket->entries[i] = entry;
        if ((moved ^ key) <= VALUE_MASK)
            break;
        entry = moved;
    }
    return 0;
}

GLOBAL u64 search_recall(struct capture *capture, u64 topic)
{
    u64 key = capture ? key_of(capture, topic) : 0;
    const struct note_bucket *bucket = bucket_of(key);

    for (int i = 0; bucket && i < BUCKET_SIZE; i++)
        if ((bucket->entries[i] ^ key) <= VALUE_MASK)
            return bucket->entries[i] & VALUE_MASK;
    return 0;
}
