/* A tally is what BPF has added up for one stack of one thread: bytes, faults or time. Several
 * events share the kernel's map of them, which is read once for all. */
#pragma once

#include "stack/engine.h"

struct tallies {
    struct engine *engine;
    struct table by_trace; /* u64[TALLY_COUNT], for this period, as of the last reading */
    /* The kernel's tallies only grow. In a recording in periods, this has how much of each the
     * earlier ones have had. It goes by the key of the stack, so both banks count together. */
    struct table accounts;
    u64 reading; /* the number of the last one */
    u8 counted_slot;
    bool has_periods;
    bool is_last_reading;
};

void tallies_init(struct tallies *tallies, struct engine *engine);
void tallies_free(struct tallies *tallies);

/* TALLY_COUNTED gets the counter in `counted_slot`, which may be NO_SLOT. */
void tallies_read(struct tallies *tallies, u8 counted_slot);

/* After a reading: adds an amount that the kernel has not tallied under `key` yet. */
void tallies_add(struct tallies *tallies, u64 key, const struct tally *tally);

/* Replaces `sums` with a run of each trace's values. */
void tallies_copy(const struct tallies *tallies, enum tally_value first, size_t count,
                  struct table *sums);

/* The last reading has been reported. */
void tallies_end_period(struct tallies *tallies);
