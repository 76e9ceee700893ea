/* What the parts of Truffle's walker share. */
#pragma once

#include "runtime/java_objects.h"
#include "runtime/truffle.h"

enum search_stage {
    STAGE_NONE,
    STAGE_POSITIONS,
    STAGE_SCOPES,
};

struct walker {
    u64 index; /* of the native frame */
    u64 call;  /* counts the guest calls in that frame, from the innermost */
    u64 is_collecting;

    /* The search for that call in the frame's compiled code. */
    u64 stage;
    u64 offset; /* in the code */
    u64 positions, low, high, count;
    u64 scopes, methods, scope, passed;
    u64 next_byte;
};

DEFINE_WALKER_TYPES(struct walker, struct truffle_config)

/* A search ends with a note: two locations, or that there is no such call. */
#define NOTE_NO_CALL 1
#define NOTE_CALL 2
#define LOCATION_BITS 20

SHARED_INLINE u64 noted_location(u64 note, enum truffle_variable variable)
{
    return (note >> (4 + LOCATION_BITS * variable)) % (1 << LOCATION_BITS);
}

SHARED_INLINE u64 call_topic(struct capture *capture)
{
    const struct walker *walker = walker_of(capture);

    return capture_native_frame(capture, walker->index)->object + 2 * walker->call;
}

/* The second is called for as long as the stage is not STAGE_NONE. */
int truffle_begin_search(struct capture *capture, const struct truffle_config *config);
int truffle_search(struct capture *capture, const struct truffle_config *config);
