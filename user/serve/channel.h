/* What the tracer and its server say to each other, over a stream socket.
 *
 * The server faces the network, so all that it can say is one byte: that it wants a slice. A slice
 * is what was recorded since the last one. */
#pragma once

#include "types.h"

enum message_kind {
    MESSAGE_METRICS,   /* the text of /metrics */
    MESSAGE_TITLE,     /* for the page */
    MESSAGE_PROFILE,   /* one event's part of a slice, as pprof */
    MESSAGE_SLICE_END, /* no body */
};

/* Its body follows. */
struct message {
    u32 kind;
    u32 event;
    u64 size;
    u64 start_ns; /* of the slice, by the monotonic clock */
    u64 end_ns;
};
