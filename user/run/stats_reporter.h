/* What is done with statistics while recording: the reports, the live view and the limits. */
#pragma once

#include "run/config.h"
#include "statistics/tracker.h"

/* What a part of the event loop returns, in place of a time to wait, to end the recording. */
#define LOOP_QUIT UINT64_MAX

/* Before any process is followed. Opens the file for the reports, or logs a failure and returns
 * null. */
struct stats_reporter *reporter_new(const struct run_config *config, struct events *events);
void reporter_free(struct stats_reporter *reporter);

/* Null if `reporter` is. */
struct stats_tracker *reporter_tracker(const struct stats_reporter *reporter);

/* The first takes the reading that counters start from, and the second takes the terminal. */
void reporter_prepare(struct stats_reporter *reporter, const struct prober *prober);
void reporter_start(struct stats_reporter *reporter);

/* The descriptor to wait on for keys, or -1. */
int reporter_input(const struct stats_reporter *reporter);

/* Whether it shows something, so that a progress line would be in the way. */
bool reporter_is_talking(const struct stats_reporter *reporter);

/* For each time that the ring buffer has been read. Returns how soon to call it again, or
 * LOOP_QUIT if the user has had enough. */
u64 reporter_poll(struct stats_reporter *reporter);

/* After a sweep. */
void reporter_forget_names(struct stats_reporter *reporter);

/* Gives the terminal back. */
void reporter_stop(struct stats_reporter *reporter);

/* Makes the last report. Returns an exit status. */
int reporter_finish(struct stats_reporter *reporter);
