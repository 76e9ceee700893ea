/* Holds the probes of allocators to --max-overhead without giving them up: they go in for a short
 * window, and then stay out for a random time that pays for it. */
#pragma once

#include "model/subscriber.h"
#include "probe.h"

struct prober;
struct plan;

/* What the target has used and the probes have cost, at one time. */
struct cost_point {
    u64 time;
    u64 cpu_ns; /* with that cost */
    u64 cost_ns;
};

enum window_phase {
    WINDOW_RESTING,
    WINDOW_OPEN,
    WINDOW_CLOSED,   /* its last records are on their way */
    WINDOW_EMPTYING, /* the probes are on their way out */
};

struct windows {
    enum windowed_probes probes;
    enum window_phase phase;
    u64 due;
    u64 number;
    s64 debt_ns;
    struct cost_point rested_from, rested_to, opened, closed;
    u64 last_closed_at;
};

/* For the limiter. Returns false if all the probes that can be in windows are. */
bool windows_widen(void *prober);

/* Returns how soon to call it again. */
u64 windows_poll(struct prober *prober);

/* Whether a file's probes must stay out for now. */
bool windows_exclude(const struct prober *prober, const struct plan *plan);
