/* Takes the records from the ring buffer, and makes a profile and totals of them. */
#pragma once

#include "collect/stacks.h"
#include "kernel/kernel.h"
#include "profile/profile.h"

struct thread_total {
    u32 pid;
    u32 tid;
    const char *name; /* the collector's */
    u64 ticks;
};

/* Ticks equal samples plus lost. */
struct totals {
    u64 ticks;
    u64 samples;
    u64 lost;
    u64 repeated;
    u64 by_status[WALK_STATUS_COUNT];
    u64 unknown_functions;
    u64 files_without_room;
    u64 rules_without_room;
    struct counters kernel;
    ARRAY(struct thread_total) threads; /* the busiest first */
};

struct collector *collector_new(struct kernel *kernel, enum frame_choice choice);
void collector_free(struct collector *collector);

/* Starts to follow a process. The first is the main one. Logs a failure. */
int collector_add_process(struct collector *collector, pid_t pid, u64 flags);

/* Reads a file ahead of its exec, so that the first samples in it are as good as the rest. */
void collector_expect_program(struct collector *collector, const char *path);

/* Of the main process, such as "python3, CPython 3.11". */
const char *collector_description(const struct collector *collector);

void collector_drain(struct collector *collector);
u64 collector_sample_count(const struct collector *collector);

/* For when the ticks have stopped. The caller frees `totals->threads`. */
void collector_finish(struct collector *collector, struct totals *totals);
struct profile *collector_cpu_profile(struct collector *collector, u64 period_ns);
