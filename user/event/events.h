/* What a recording does with all of its events together. */
#pragma once

#include "event/list.h"

/* Adds what they need to what the kernel is to load. */
void events_require(event_set set, struct kernel_options *options);

/* The caller has filled in the fields up to `boot`. `shown` is a part of `opened`. */
void events_open(struct events *events, event_set opened, event_set shown, event_set timed);
void events_close(struct events *events);

/* Null if it is not open. */
struct event *events_find(const struct events *events, const struct event_ops *ops);

/* Calls one of the operations of each open event that has it. */
#define EVENTS_CALL(events, operation, ...)                                                        \
    do {                                                                                           \
        array_for_each (each_, &(events)->open)                                                    \
            if ((*each_)->ops->operation)                                                          \
                (*each_)->ops->operation(*each_, ##__VA_ARGS__);                                   \
    } while (0)

void events_start(struct events *events, u64 time);

/* Brings all sums up to date, for `events->period`. */
void events_read(struct events *events);

/* Frees the last period's profiles, and starts the next at its end. Peaks of memory count from
 * there too if `restarts_peaks`. */
void events_start_period(struct events *events, bool restarts_peaks);
