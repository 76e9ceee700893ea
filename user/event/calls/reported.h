/* What earlier periods have had of the calls. Shared by the files that implement calls.h. */
#pragma once

#include "event/calls/calls.h"

/* A path as it was last read. */
struct reported_path {
    struct call_path path;
    bool is_needed; /* during a sweep */
};

/* Of one function, since BPF began to time it. */
struct reported_calls {
    u64 ended;
    u64 counted;
    bool has_path; /* during a sweep */
};

static inline struct reported_calls *reported_calls_of(struct collector *collector, u64 function)
{
    return table_put(&collector->reported_calls, &function, sizeof(function), NULL);
}
