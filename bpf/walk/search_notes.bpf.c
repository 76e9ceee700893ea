/* What walkers have learned from searching their runtimes' lists of threads. Without it, each of N
 * threads would take N steps, and at every tick if the list does not hold it. */
#include "walk/script.h"

/* An entry is a value, under the top bits of its key. */
#define VALUE_MASK ((1ULL << 48) - 1)

static __always_inline u64 key_of(const struct capture *capture, u64 topic)
{
    return hash_mix(hash_mix(capture->sample.thread.image, capture->script.runtime), topic);
}

GLOBAL int search_note(struct capture *capture, u64 topic, u64 value)
{
    u64 key = capture ? key_of(capture, topic) : 0;
    u64 entry = (key & ~VALUE_MASK) | (value & VALUE_MASK);
    struct key_bucket *bucket = search_notes_bucket((key >> 32) % KEY_BUCKETS);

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
    const struct key_bucket *bucket = search_notes_bucket((key >> 32) % KEY_BUCKETS);

    for (int i = 0; bucket && i < BUCKET_SIZE; i++)
        if ((bucket->entries[i] ^ key) <= VALUE_MASK)
            return bucket->entries[i] & VALUE_MASK;
    return 0;
}
