/* The two caches that outlast a walk. One has the keys that were sent; a key that drops out is only
 * sent again. The other has what walkers have learned from their runtimes' lists of threads.
 * Without it, each of N threads would take N steps, and at every tick if the list does not hold it.
 */
#include "walk/script.h"

/* A note is a value, under the top bits of its key. */
#define NOTE_MASK ((1ULL << 48) - 1)

#define BUCKET_OF(key) (((key) >> 32) % KEY_BUCKETS)

/* The entry that differs from the key only within `mask`, or 0. */
static __always_inline u64 find_entry(const struct key_bucket *bucket, u64 key, u64 mask)
{
    for (int i = 0; bucket && i < BUCKET_SIZE; i++)
        if ((bucket->entries[i] ^ key) <= mask)
            return bucket->entries[i];
    return 0;
}

/* Puts the entry first. The others move back by one, until an older entry for the same key or the
 * bucket's last drops out. */
static __always_inline int put_entry(struct key_bucket *bucket, u64 entry, u64 mask)
{
    u64 key = entry;

    for (int i = 0; bucket && i < BUCKET_SIZE; i++) {
        u64 moved = bucket->entries[i];

        bucket->entries[i] = entry;
        if ((moved ^ key) <= mask)
            break;
        entry = moved;
    }
    return 0;
}

GLOBAL int function_was_sent(u64 key)
{
    return find_entry(sent_keys_bucket(BUCKET_OF(key)), key, 0) != 0;
}

GLOBAL int function_mark_sent(u64 key)
{
    return put_entry(sent_keys_bucket(BUCKET_OF(key)), key, 0);
}

static __always_inline u64 note_key(const struct capture *capture, u64 topic)
{
    return hash_mix(hash_mix(capture->sample.thread.image, capture->script.runtime), topic);
}

GLOBAL int search_note(struct capture *capture, u64 topic, u64 value)
{
    u64 key = capture ? note_key(capture, topic) : 0;

    return put_entry(search_notes_bucket(BUCKET_OF(key)), (key & ~NOTE_MASK) | (value & NOTE_MASK),
                     NOTE_MASK);
}

GLOBAL u64 search_recall(struct capture *capture, u64 topic)
{
    u64 key = capture ? note_key(capture, topic) : 0;

    return find_entry(search_notes_bucket(BUCKET_OF(key)), key, NOTE_MASK) & NOTE_MASK;
}
