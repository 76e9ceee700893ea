/* Waits and calls with their times, which are sent only for outputs that have a time axis. */
#pragma once

#include "record.h"

enum slice_kind {
    SLICE_WAIT,
    SLICE_CALL,
    SLICE_KIND_COUNT,
};

struct slice_record {
    u8 type;
    u8 kind;
    u8 state; /* of a wait */
    u8 unused[5];
    struct thread_key thread;
    u64 end;
    u64 ns;
    u64 key; /* of a wait's stack, or of a call's path */
};

struct slice_control {
    u64 shortest_ns; /* the tracer raises it as its room fills */
    u64 too_short;   /* calls */
    u64 without_room;
};
