/* What is done with statistics while recording: the reports, the live view and the limits. */
#pragma once

#include "run/targets.h"

/* Opens the file for the reports, or logs a failure and returns null. */
struct monitor *monitor_new(const struct options *options);
void monitor_free(struct monitor *monitor);

struct counter_slots *monitor_slots(struct monitor *monitor);

/* Before any process is followed. */
void monitor_connect(struct monitor *monitor, struct collector *collector,
                     const struct prober *prober);

/* Takes the first reading, and then the terminal. */
void monitor_prepare(struct monitor *monitor);
void monitor_start(struct monitor *monitor);

/* The descriptor to wait on for keys, or -1. */
int monitor_input(const struct monitor *monitor);

/* Whether it shows something, so that a progress line would be in the way. */
bool monitor_is_talking(const struct monitor *monitor);

/* For each time that the ring buffer has been read. Returns how soon to call it again, or
 * MONITOR_QUIT if the user has had enough. */
#define MONITOR_QUIT UINT64_MAX
u64 monitor_poll(struct monitor *monitor);

/* After a sweep. */
void monitor_forget_names(struct monitor *monitor);

/* Gives the terminal back. */
void monitor_stop(struct monitor *monitor);

/* Makes the last report. Returns an exit status. */
int monitor_finish(struct monitor *monitor);
