/* Where Truffle's Java objects keep things. The offsets are looked up by name, in the JVM. */
#pragma once

#include "runtime/hotspot.h"

/* A record's address is a call target, or else this with a context's id. */
#define TRUFFLE_LABEL_CONTEXT (1ULL << 63)

enum truffle_fact {
    TRUFFLE_FACT_NUMBER, /* of the call target, which may have moved by the time it is read */
};

/* A context has no number of its own, and no hash. But each has a cache, and no two caches have the
 * same hash, of this many bits. */
#define TRUFFLE_CACHE_HASH_BITS 30

SHARED_INLINE u64 truffle_context_id(u32 cache_hash)
{
    return cache_hash | 1ULL << TRUFFLE_CACHE_HASH_BITS;
}

/* The variables of OptimizedCallTarget.executeRootNode(), through which every guest call goes. */
enum truffle_variable {
    TRUFFLE_TARGET,
    TRUFFLE_FRAME,
};

struct truffle_config {
    struct java_objects objects;
    struct hotspot_offsets offsets;
    struct hotspot_scopes scopes;
    u64 guest_call; /* that Method; 0 until it is loaded */
    u64 is_collecting;
    u64 target_class, context_class, frame_class;
    u64 python_info_class; /* 0 until Python is loaded */
    u16 target_number;
    u16 thread_locals; /* in a JavaThread; 0 if the context cannot be told */
    u16 context_host, host_cache, cache_hash;
    u16 frame_descriptor, frame_numbers, descriptor_info, info_root, root_position_slot;
};
