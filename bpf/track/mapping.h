/* Finds what is mapped at an address, from the kernel's own records. */
#pragma once

#include "track/base.h"

/* Looks in the current process. Returns 0 if nothing is mapped there. */
int mapping_find(u64 address, struct mapping_info *mapping, struct mapping_scratch *scratch);

/* Code that was moved to huge pages has the rest of its file on either side. If so, this makes the
 * mapping that file's. */
SHARED_INLINE bool mapping_fills_a_hole(struct mapping_info *mapping,
                                        struct mapping_scratch *scratch)
{
    struct mapping_info *other = &scratch->neighbour;

    if (!mapping_find(mapping->start - 1, other, scratch) || !other->file_key ||
        (other->flags & AREA_SHARED))
        return false;

    u64 key = other->file_key, offset = other->file_offset + mapping->start - other->start;

    if (!mapping_find(mapping->end, other, scratch) || other->file_key != key ||
        other->file_offset != offset + mapping->end - mapping->start)
        return false;
    mapping->file_key = key;
    mapping->file_offset = offset;
    return true;
}

/* From 6.4 the kernel counts the times that a process's mappings were locked for a change. The
 * counter's type changed later. */
struct mm_struct___6_4 {
    int mm_lock_seq;
} __attribute__((preserve_access_index));

struct mm_struct___6_14 {
    struct seqcount mm_lock_seq;
} __attribute__((preserve_access_index));

/* A number that stays the same until the process's mappings change. 0 if this kernel does not count
 * the changes. */
SHARED_INLINE u64 mappings_version(struct mm_struct *mm, u64 seed)
{
    struct mm_struct___6_4 *plain = (void *)mm;
    struct mm_struct___6_14 *sequenced = (void *)mm;

    if (bpf_core_field_exists(sequenced->mm_lock_seq.sequence))
        return hash_mix(hash_mix(seed, 0), sequenced->mm_lock_seq.sequence) | 1;
    if (bpf_core_field_exists(plain->mm_lock_seq))
        return hash_mix(hash_mix(seed, 0), plain->mm_lock_seq) | 1;
    return 0;
}
